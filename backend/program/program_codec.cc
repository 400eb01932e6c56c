// Structs and messages are matched by their fields' names, and a variant's
// alternatives by position, so a new vertex needs only its message.

#include "backend/program/program_codec.h"

#include <limits>
#include <type_traits>

#include "absl/log/die_if_null.h"
#include "backend/program/program.pb.h"
#include "support/type_kinds.h"

namespace tilewright {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A stand-in with fields, for a class that guards its own.
struct TilingFields {
  Dims shape;
  std::vector<Box> windows;
  TW_FIELDS(TilingFields, shape, windows)
};

const FieldDescriptor* FieldOf(const Message& message, std::string_view name) {
  return ABSL_DIE_IF_NULL(message.GetDescriptor()->FindFieldByName(name));
}

void PutNumber(Message& message, const FieldDescriptor* field, int64_t number) {
  const auto& r = *message.GetReflection();
  const bool list = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return r.SetBool(&message, field, number != 0);
    case FieldDescriptor::CPPTYPE_UINT32:
      return r.SetUInt32(&message, field, number);
    case FieldDescriptor::CPPTYPE_UINT64:
      return r.SetUInt64(&message, field, number);
    case FieldDescriptor::CPPTYPE_INT32:
      return list ? r.AddInt32(&message, field, static_cast<int32_t>(number))
                  : r.SetInt32(&message, field, static_cast<int32_t>(number));
    default:
      return list ? r.AddInt64(&message, field, number)
                  : r.SetInt64(&message, field, number);
  }
}

// Sets a field, or appends to a repeated one.
template <typename T>
void Put(Message& message, const FieldDescriptor* field, const T& value) {
  const auto& r = *message.GetReflection();
  auto child = [&]() -> Message& {
    return *(field->is_repeated() ? r.AddMessage(&message, field)
                                  : r.MutableMessage(&message, field));
  };
  if constexpr (std::is_same_v<T, std::string>) {
    r.SetString(&message, field, value);
  } else if constexpr (std::is_same_v<T, InitialValue>) {
    Put(message, field, value.buffer);
  } else if constexpr (std::is_same_v<T, Tiling>) {
    Put(message, field, TilingFields{value.shape(), value.windows()});
  } else if constexpr (std::is_same_v<T, Permutation>) {
    Put(message, field, value.sources());
  } else if constexpr (std::is_same_v<T, std::vector<Parts>>) {
    for (const Parts& parts : value) {
      Message& axis = child();
      Put(axis, FieldOf(axis, "items"), parts);
    }
  } else if constexpr (IsList<T>) {
    for (const auto& item : value) Put(message, field, item);
  } else if constexpr (IsOptional<T>) {
    if (value) Put(message, field, *value);
  } else if constexpr (IsVariant<T>) {
    Message& choice = child();
    const auto* chosen =
        choice.GetDescriptor()->field(static_cast<int>(value.index()));
    std::visit([&](const auto& one) { Put(choice, chosen, one); }, value);
  } else if constexpr (HasFields<T>) {
    Message& fields = child();
    ForEachField(value, [&](std::string_view name, const auto& one) {
      Put(fields, FieldOf(fields, name), one);
    });
  } else if constexpr (IsId<T>) {
    PutNumber(message, field, value.index());
  } else {
    PutNumber(message, field, static_cast<int64_t>(value));
  }
}

// A field, or one item of a repeated field.
struct Slot {
  const Message& message;
  const FieldDescriptor* field;
  int item = -1;

  const google::protobuf::Reflection& r() const {
    return *message.GetReflection();
  }
  int size() const { return r().FieldSize(message, field); }
  Slot operator[](int i) const { return {message, field, i}; }
  const Message& child() const {
    return item < 0 ? r().GetMessage(message, field)
                    : r().GetRepeatedMessage(message, field, item);
  }
  Slot operator[](std::string_view name) const {
    return {child(), FieldOf(child(), name)};
  }
  int64_t number() const {
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_BOOL:
        return r().GetBool(message, field) ? 1 : 0;
      case FieldDescriptor::CPPTYPE_UINT32:
        return r().GetUInt32(message, field);
      case FieldDescriptor::CPPTYPE_UINT64:
        return static_cast<int64_t>(r().GetUInt64(message, field));
      case FieldDescriptor::CPPTYPE_INT32:
        return item < 0 ? r().GetInt32(message, field)
                        : r().GetRepeatedInt32(message, field, item);
      default:
        return item < 0 ? r().GetInt64(message, field)
                        : r().GetRepeatedInt64(message, field, item);
    }
  }
};

constexpr int64_t CountOf(DType) { return kDTypes.size(); }
constexpr int64_t CountOf(Fn) { return kFunctions.size(); }
constexpr int64_t CountOf(OpRole role) { return WordsOf(role).size(); }
constexpr int64_t CountOf(ConvMethod) {
  return static_cast<int64_t>(ConvMethod::kOuter) + 1;
}
constexpr int64_t CountOf(BufferKind) {
  return static_cast<int64_t>(BufferKind::kLink) + 1;
}

class Reader {
 public:
  const absl::Status& status() const { return status_; }

  template <typename T>
  void Read(const Slot& slot, T& value) {
    if constexpr (IsOptional<T>) {
      if (slot.r().HasField(slot.message, slot.field))
        Read(slot, value.emplace());
    } else if constexpr (IsList<T>) {
      value.clear();
      for (int i = 0; i < slot.size(); ++i) Read(slot[i], value.emplace_back());
    } else if constexpr (IsVariant<T>) {
      ReadChoice<0>(slot.child(), value);
    } else if constexpr (HasFields<T>) {
      ForEachField(value, [&](std::string_view name, auto& one) {
        Read(slot[name], one);
      });
    } else if constexpr (std::is_enum_v<T>) {
      if (slot.number() < CountOf(T()))
        value = static_cast<T>(slot.number());
      else
        Refuse(slot);
    } else {
      value = T(slot.number());
    }
  }

  template <typename Id, typename T>
  void Read(const Slot& slot, IdVector<Id, T>& items) {
    for (int i = 0; i < slot.size(); ++i) Read(slot[i], items[items.Add({})]);
  }
  static void Read(const Slot& slot, std::string& text) {
    text = slot.r().GetString(slot.message, slot.field);
  }
  void Read(const Slot& slot, std::vector<Parts>& axes) {
    for (int i = 0; i < slot.size(); ++i)
      Read(slot[i]["items"], axes.emplace_back());
  }
  void Read(const Slot& slot, std::array<int, 3>& items) {
    if (slot.size() != items.size()) return Refuse(slot);
    for (int i = 0; i < slot.size(); ++i) Read(slot[i], items[i]);
  }
  void Read(const Slot& slot, Permutation& permutation) {
    Assign(Permutation::ComesFrom(Get<Dims>(slot)), permutation);
  }
  void Read(const Slot& slot, Tiling& tiling) {
    const auto [shape, windows] = Get<TilingFields>(slot);
    Assign(Tiling::Create(shape, windows), tiling);
  }
  void Read(const Slot& slot, InitialValue& initial) {
    Read(slot, initial.buffer);
  }

 private:
  template <typename T>
  T Get(const Slot& slot) {
    T value;
    Read(slot, value);
    return value;
  }

  template <typename T>
  void Assign(absl::StatusOr<T> result, T& value) {
    status_.Update(result.status());
    if (result.ok()) value = *std::move(result);
  }

  template <int kIndex, typename Variant>
  void ReadChoice(const Message& choice, Variant& value) {
    if constexpr (kIndex == std::variant_size_v<Variant>) {
      status_.Update(Invalid("a ", choice.GetDescriptor()->name(),
                             " is of no known kind"));
    } else {
      const Slot slot{choice, choice.GetDescriptor()->field(kIndex)};
      if (!slot.r().HasField(choice, slot.field))
        return ReadChoice<kIndex + 1>(choice, value);
      Read(slot, value.template emplace<kIndex>());
    }
  }

  void Refuse(const Slot& slot) {
    status_.Update(Invalid(slot.field->full_name(), " has an invalid value"));
  }

  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::string> EncodeProgram(const Program& program) {
  stored::Program message;
  ForEachField(program, [&](std::string_view name, const auto& field) {
    Put(message, FieldOf(message, name), field);
  });
  if (message.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    return Unsupported("the program is too large to store");
  }
  return message.SerializeAsString();
}

absl::StatusOr<Program> DecodeProgram(std::string_view bytes) {
  stored::Program message;
  if (!message.ParseFromString(bytes))
    return Invalid("the tile program can't be read");
  Program program;
  Reader reader;
  ForEachField(program, [&](std::string_view name, auto& field) {
    reader.Read({message, FieldOf(message, name)}, field);
  });
  ABSL_RETURN_IF_ERROR(reader.status());
  if (program.shards == 0) program.shards = 1;
  return program;
}

}  // namespace tilewright
