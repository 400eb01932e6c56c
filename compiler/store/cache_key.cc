#include "compiler/store/cache_key.h"

#include <openssl/evp.h>

#include <memory>
#include <tuple>
#include <type_traits>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "support/type_kinds.h"

namespace tilewright {
namespace {

// Takes values field by field. A type that it can't take whole won't compile.
class Digest {
 public:
  Digest() { CHECK(EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr)); }

  template <typename T>
  void Add(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      AddBytes(&value, sizeof(value));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      Add(value.size());
      AddBytes(value.data(), value.size());
    } else if constexpr (HasFields<T>) {
      Add(value.Tie());
    } else if constexpr (IsId<T>) {
      Add(value.index());
    } else if constexpr (IsOptional<T>) {
      Add(value.has_value());
      if (value) Add(*value);
    } else if constexpr (IsVariant<T>) {
      Add(value.index());
      std::visit([this](const auto& one) { this->Add(one); }, value);
    } else if constexpr (IsList<T>) {
      Add(value.size());
      for (const auto& item : value) Add(item);
    } else {
      std::apply([&](const auto&... items) { (Add(items), ...); }, value);
    }
  }

  void Add(const Parameter& value) {
    Add(std::tuple(value.type(), value.recipe() != nullptr, value.is_cache()));
    if (value.is_cache()) return Add(value.name());
    if (const Parameter::Recipe* recipe = value.recipe())
      return Add(std::tie(recipe->text, recipe->operands));
    Add(value
            .ForEachPart([&](const Tensor& part) {
              AddBytes(part.data(), part.bytes().size());
            })
            .ok());
  }
  void Add(const Permutation& permutation) { Add(permutation.sources()); }
  void Add(const Tiling& tiling) {
    Add(std::tie(tiling.shape(), tiling.windows()));
  }
  void Add(const Target& target) { Add(target.SerializeAsString()); }
  void Add(const GraphRef& body) { Add(*body); }
  void Add(const Graph& graph) { Add(std::tie(graph.ops(), graph.outputs())); }
  void Add(const Op& op) {
    const auto& [id, attrs, operands, results, origin] = op;
    Add(std::tie(attrs, operands, results, origin));
  }
  void Add(const Output& output) {
    const auto& [name, value] = output;
    Add(std::tie(name, value));
  }

  std::string Finish() {
    std::string bytes(EVP_MD_get_size(EVP_sha256()), '\0');
    CHECK(EVP_DigestFinal_ex(context_.get(),
                             reinterpret_cast<unsigned char*>(bytes.data()),
                             nullptr));
    return absl::BytesToHexString(bytes);
  }

 private:
  void AddBytes(const void* data, size_t size) {
    CHECK(EVP_DigestUpdate(context_.get(), data, size));
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{
      EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string CacheKey(const Graph& optimised, const Options& options) {
  Digest digest;
  digest.Add(CompilerDigest());
  digest.Add(optimised);
  digest.Add(options.Keyed());
  return digest.Finish();
}

}  // namespace tilewright
