#include "runtime/store/executable_file.h"

#include <map>
#include <optional>

#include "compiler/store/package_codec.h"
#include "google/protobuf/text_format.h"
#include "importer/part_names.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Port = stored::Executable::Port;
template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void WritePorts(const Ports& ports, Repeated<Port>& stored) {
  for (const auto& [name, type] : ports) {
    Port& port = *stored.Add();
    port.set_name(name);
    port.set_dtype(Info(type.dtype).name);
    port.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  }
}

absl::StatusOr<Ports> ReadPorts(const Repeated<Port>& stored) {
  Ports ports;
  for (const Port& port : stored) {
    const std::optional<DType> dtype = ParseDType(port.dtype());
    const Dims shape(port.shape().begin(), port.shape().end());
    if (!dtype || !CheckShape(shape).ok())
      return Invalid(Quoted(port.name()), " has no valid type");
    ports.emplace_back(port.name(), TensorType{*dtype, shape});
  }
  return ports;
}

// Also adds their types to `types`.
absl::StatusOr<Ports> Select(const Ports& ports,
                             const Repeated<std::string>& names,
                             std::vector<TensorType>& types) {
  const std::map<std::string, TensorType> by_name(ports.begin(), ports.end());
  for (const auto& [name, type] : ports) {
    if (by_name.at(name) != type)
      return Invalid(Quoted(name), " has two types");
  }
  Ports chosen;
  for (const std::string& name : names) {
    const auto port = by_name.find(name);
    if (port == by_name.end())
      return Invalid(Quoted(name), " is no input or output");
    types.push_back(chosen.emplace_back(*port).second);
  }
  return chosen;
}

absl::StatusOr<ExecutableFile> Decode(const Unsealed& parts, ThreadPool& pool) {
  stored::Executable index;
  if (!index.ParseFromString(parts.index))
    return Invalid("its index can't be read");
  ExecutableFile file;
  if (!google::protobuf::TextFormat::ParseFromString(index.target(),
                                                     &file.stated) ||
      file.stated.has_base())
    return Invalid("its target can't be read");
  ABSL_ASSIGN_OR_RETURN(const Target target, ParseTarget(index.target()));
  GraphOutline graph;
  ABSL_ASSIGN_OR_RETURN(file.inputs, ReadPorts(index.inputs()));
  ABSL_ASSIGN_OR_RETURN(file.outputs, ReadPorts(index.outputs()));
  Ports readable = file.inputs;
  readable.emplace_back(kRandomKeyName, TensorType{DType::kU64, {}});
  ABSL_ASSIGN_OR_RETURN(file.operands,
                        Select(readable, index.operands(), graph.inputs));
  ABSL_ASSIGN_OR_RETURN(file.results,
                        Select(file.outputs, index.results(), graph.outputs));
  std::map<std::string, TensorType> made(file.results.begin(),
                                         file.results.end());
  made.insert(file.inputs.begin(), file.inputs.end());
  for (const auto& [name, type] : file.outputs) {
    if (!made.contains(name))
      return Invalid("nothing gives the output ", Quoted(name));
  }
  ABSL_ASSIGN_OR_RETURN(
      file.package,
      DecodePackage(index.stages(), parts.payload, graph, target, pool));
  return file;
}

}  // namespace

bool ExecutableFile::IsFor(Target target) const {
  // These change no program.
  Target stated = this->stated;
  for (Target* one : {&target, &stated}) {
    one->clear_area();
    one->clear_energy();
  }
  const google::protobuf::Reflection& fields = *Target::GetReflection();
  for (int i = 0; i < Target::descriptor()->field_count(); ++i) {
    const auto* field = Target::descriptor()->field(i);
    // An older file lacks some figures, but a part that it lacks is a
    // difference.
    if (field->number() < Target::kBaseFieldNumber && !field->is_repeated() &&
        !fields.HasField(stated, field))
      fields.ClearField(&target, field);
  }
  // A chip may have gained modes for packed operands, which the file can't use.
  auto& modes = *target.mutable_matrix_modes();
  auto is_new = [&](const MatrixMode& mode) {
    const std::optional<DType> input = ParseDType(mode.input());
    return !(input && IsFloat(*input)) &&
           std::ranges::count(stated.matrix_modes(), mode.input(),
                              &MatrixMode::input) == 0;
  };
  modes.erase(std::remove_if(modes.begin(), modes.end(), is_new), modes.end());
  if (std::ranges::none_of(stated.matrix_modes(),
                           &MatrixMode::has_setup_cycles)) {
    for (MatrixMode& mode : modes) mode.clear_setup_cycles();
  }
  target.set_format_version(stated.format_version());
  // A link's rate goes with its topology, and no program depends on it.
  if (!stated.has_link_topology())
    target.set_link_bytes_per_second(stated.link_bytes_per_second());
  return TargetText(target) == TargetText(stated);
}

absl::StatusOr<std::string> ExecutableFile::Serialize() const {
  stored::Executable index;
  index.set_target(TargetText(package.target()));
  WritePorts(inputs, *index.mutable_inputs());
  WritePorts(outputs, *index.mutable_outputs());
  for (const auto& [name, type] : operands) index.add_operands(name);
  for (const auto& [name, type] : results) index.add_results(name);
  ABSL_ASSIGN_OR_RETURN(const auto payload,
                        EncodePackage(package, {}, *index.mutable_stages()));
  return Seal(kExecutableFormat, index.SerializeAsString(), BytesOf(payload));
}

absl::StatusOr<ExecutableFile> ExecutableFile::Parse(std::string_view file,
                                                     ThreadPool& pool) {
  ABSL_ASSIGN_OR_RETURN(const Unsealed parts, Unseal(kExecutableFormat, file));
  absl::StatusOr<ExecutableFile> decoded = Decode(parts, pool);
  if (decoded.ok()) return decoded;
  return Invalid("is damaged: ", decoded.status().message());
}

}  // namespace tilewright
