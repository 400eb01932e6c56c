#include "importer/ops/einsum.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

// One character for each axis. The axes of an ellipsis have the codes below any
// letter, counted from its end so that they broadcast.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

// The labels that are in `others`, or that are not.
Labels Filter(Labels labels, const Labels& others, bool in) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != in; });
  return labels;
}

Dims AxesOf(const Term& term, const Labels& labels) {
  Dims axes;
  for (const char label : labels) {
    axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  }
  return axes;
}

Dims SizesOf(const Term& term, const Labels& labels) {
  Dims sizes = AxesOf(term, labels);
  for (int64_t& size : sizes) size = term.value.dim(size);
  return sizes;
}

std::optional<Labels> ParseLabels(std::string text, int64_t ellipsis_rank) {
  const size_t at = text.find("...");
  if (at != std::string::npos) text.erase(at, 3);
  if (!std::ranges::all_of(text, absl::ascii_isalpha)) return std::nullopt;
  for (int i = 1; at != std::string::npos && i <= ellipsis_rank; ++i) {
    text.insert(at, 1, static_cast<char>(i));
  }
  return text;
}

// Takes the diagonal of each pair of axes that share a label.
Term Diagonal(Term term) {
  for (const char label : Labels(term.labels)) {
    const auto first = static_cast<int64_t>(term.labels.find(label));
    const auto last = static_cast<int64_t>(term.labels.rfind(label));
    if (first == last) continue;
    const int64_t size = term.value.dim(first);
    const Value square = MoveAxis(MoveAxis(term.value, last, -1), first, -1);
    term.labels.erase(last, 1).erase(first, 1).push_back(label);
    Dims shape = square.shape();
    shape.resize(term.labels.size());
    shape.back() = Product({size, size});
    term.value = Slice(Reshape(square, shape), -1, 0, size, size + 1);
  }
  return term;
}

// Sums over the labels that aren't `needed`.
Term SumOut(const Term& term, const Labels& needed) {
  const Dims axes = AxesOf(term, Filter(term.labels, needed, false));
  return {Squeeze(Reduce(Fn::kAdd, term.value, axes), axes),
          Filter(term.labels, needed, true)};
}

Value AsMatrices(const Term& term, const Labels& batch, const Labels& rows,
                 const Labels& columns) {
  return Reshape(Transpose(term.value, AxesOf(term, batch + rows + columns)),
                 {Product(SizesOf(term, batch)), Product(SizesOf(term, rows)),
                  Product(SizesOf(term, columns))});
}

Term Multiply(Term a, Term b, const Labels& needed) {
  a = SumOut(a, needed + b.labels);
  b = SumOut(b, needed + a.labels);
  const Labels shared = Filter(a.labels, b.labels, true);
  const Labels batch = Filter(shared, needed, true);
  const Labels inner = Filter(shared, needed, false);
  const Labels rows = Filter(a.labels, shared, false);
  const Labels columns = Filter(b.labels, shared, false);
  const Value left = AsMatrices(a, batch, rows, inner);
  const Value right = AsMatrices(b, batch, inner, columns);
  return {Reshape(inner.empty() ? left * right : Matmul(left, right),
                  Join({SizesOf(a, batch + rows), SizesOf(b, columns)})),
          batch + rows + columns};
}

// Reads an operand, and leaves out its axes of size one, which broadcast.
Term ReadTerm(const Node& node, Value x, const std::string& text,
              std::map<char, int64_t>& sizes, Labels& all) {
  const Labels labels =
      ParseLabels(text, x.rank() - std::ssize(text) + 3).value_or("?");
  if (!node.Check(std::ssize(labels) == x.rank() && labels != "?", "the term ",
                  Quoted(text), " does not fit ", x.type())) {
    return {x};
  }
  all += labels;
  Term term;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    int64_t& size = sizes.emplace(labels[axis], 1).first->second;
    if (x.dim(axis) == 1) continue;
    node.Check(size == 1 || size == x.dim(axis), "axis ", axis, " of ",
               x.type(), " has a label whose size elsewhere is ", size);
    shape.push_back(size = x.dim(axis));
    term.labels.push_back(labels[axis]);
  }
  term.value = Reshape(x, shape);
  return Diagonal(term);
}

}  // namespace

Value Einsum(Node& node) {
  std::string equation = node.String("equation");
  std::erase(equation, ' ');
  const Names sides = absl::StrSplit(equation, absl::MaxSplits("->", 1));
  const Names texts = absl::StrSplit(sides[0], ',');
  const Values inputs = node.inputs();
  if (!node.Check(texts.size() == inputs.size(), "the equation has ",
                  texts.size(), " terms for ", inputs.size(), " inputs")) {
    return inputs[0];
  }
  std::map<char, int64_t> sizes;
  Labels all;
  std::vector<Term> terms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    terms.push_back(ReadTerm(node, inputs[i], texts[i], sizes, all));
  }

  std::string implicit = "...";
  int64_t ellipsis_rank = 0;
  for (const auto& [label, size] : sizes) {
    if (label <= kMaxRank) {
      ++ellipsis_rank;
    } else if (std::ranges::count(all, label) == 1) {
      implicit.push_back(label);
    }
  }
  const Labels output =
      ParseLabels(sides.size() > 1 ? sides[1] : implicit, ellipsis_rank)
          .value_or("?");
  Dims shape;
  for (const char label : output) {
    node.Check(Has(all, label) && std::ranges::count(output, label) == 1,
               "the output of ", Quoted(equation), " is not valid");
    shape.push_back(sizes[label]);
  }
  if (!node.ok()) return inputs[0];

  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (size_t j = i + 1; j < terms.size(); ++j) needed += terms[j].labels;
    product = Multiply(product, terms[i], needed);
  }
  product = SumOut(product, output);
  const Labels order = Filter(output, product.labels, true);
  return Reshape(Transpose(product.value, AxesOf(product, order)), shape);
}

}  // namespace tilewright::importer
