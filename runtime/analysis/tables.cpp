#include "analysis/tables.hpp"

#include <algorithm>

namespace clsel::analysis {
namespace {

// Entries travel with the launch, and each takes an analysis. A chunk gets at most two entries' bytes too many.
constexpr std::uint64_t most_entries = 256;
constexpr std::uint64_t most_exact_entries = 2048;

// Adds the atoms of a sum, and those in terms of which they are known.
void add_atoms(const Sum& sum, Space& space, std::set<AtomId>& atoms) {
  for (const Term& term : sum.terms) {
    if (!atoms.insert(term.atom).second) continue;
    for (const Sum& trend : space[term.atom].trends) add_atoms(trend, space, atoms);
  }
}

std::set<AtomId> atoms_behind(const Site& site, const Evaluator& evaluator, Space& space) {
  std::set<AtomId> atoms;
  add_atoms(site.offset, space, atoms);
  const auto is_round = [&](const Term& term) { return !evaluator.is_id(term.atom) && atoms.contains(term.atom); };
  for (auto fact = site.facts.rbegin(); fact != site.facts.rend(); ++fact) {
    if (std::ranges::any_of(fact->terms, is_round)) add_atoms(*fact, space, atoms);
  }
  const std::vector<Lookup>& lookups = evaluator.lookups();
  for (auto lookup = lookups.rbegin(); lookup != lookups.rend(); ++lookup) {
    if (atoms.contains(lookup->atom)) atoms.merge(atoms_behind(lookup->site, evaluator, space));
  }
  return atoms;
}

std::vector<const Lookup*> lookups_behind(const std::vector<Placed>& sites, const Evaluator& evaluator, Space& space) {
  std::set<AtomId> atoms;
  for (std::size_t i = 0; i < sites.size() && !evaluator.lookups().empty(); ++i)
    atoms.merge(atoms_behind(sites[i].site, evaluator, space));
  std::vector<const Lookup*> found;
  for (const Lookup& lookup : evaluator.lookups()) {
    if (atoms.contains(lookup.atom)) found.push_back(&lookup);
  }
  return found;
}

// More follows from the facts now that the atoms' ranges are narrower.
ByteRange narrowed_bytes(const Placed& placed, Space& space) {
  Facts facts;
  const auto can_hold = [&](const Sum& fact) { return space.assume(fact, facts); };
  return std::ranges::all_of(placed.site.facts, can_hold) ? flat(placed, facts, space).bounds : ByteRange{};
}

}  // namespace

std::set<std::uint32_t> tables_behind(const std::vector<Placed>& sites, const KernelOutline& outline) {
  std::set<std::uint32_t> parameters;
  std::vector<NodeId> open;
  open.reserve(sites.size());
  for (const Placed& placed : sites) open.push_back(placed.site.touch->offset);
  const auto add_loop_of = [&](NodeId id) {
    for (const Loop& loop : outline.loops) {
      const auto counter = std::ranges::find(loop.counters, id, &Counter::node);
      if (counter == loop.counters.end()) continue;
      open.insert(open.end(), {counter->first, counter->next});
      for (const Step& step : loop.again) {
        if (step.is_condition()) open.push_back(step.subject);
      }
    }
  };
  for (std::vector<bool> seen(outline.nodes.size()); !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (seen.at(id)) continue;
    seen[id] = true;
    const Node& node = outline.nodes[id];
    if (node.op == Op::lookup) parameters.insert(static_cast<std::uint32_t>(node.value));
    if (node.op == Op::counter) add_loop_of(id);
    if (node.op >= Op::extend && node.op <= Op::lookup) open.push_back(node.a);
    if (node.op >= Op::add && node.op <= Op::less) open.push_back(node.b);
    for (const Option& option : node.options) open.push_back(option.node);
  }
  return parameters;
}

LayerBounds TableCovers::both() const {
  LayerBounds all = writes;
  for (std::size_t i = 0; i < all.entries.size(); ++i) all.entries[i] = hull(all.entries[i], reads.entries[i]);
  return all;
}

// For each entry the layer's atom is narrowed, and then each looked-up one to the values that it can still find.
TableCovers cover_by_tables(const std::vector<Placed>& sites, AtomId layer, bool exact, const Evaluator& evaluator,
                            Space& space) {
  const std::vector<const Lookup*> lookups = lookups_behind(sites, evaluator, space);
  std::vector<Range> widest;
  widest.reserve(lookups.size());
  for (const Lookup* lookup : lookups) widest.push_back(space[lookup->atom].range);
  const Range all_layers = space[layer].range;
  const auto layers = static_cast<std::uint64_t>(all_layers.high + 1);
  const std::uint64_t step = exact && layers <= most_exact_entries ? 1 : (layers - 1) / most_entries + 1;

  TableCovers covers{{step}, {step}};
  for (std::uint64_t first = 0; first < layers; first += step) {
    space[layer].range = {first, std::min(first + step, layers) - 1};
    for (std::size_t i = 0; i < lookups.size(); ++i) {
      const Site& site = lookups[i]->site;
      const ByteRange bytes = narrowed_bytes({site, {0, lookups[i]->table.size()}}, space);
      // Looking through most of a table for each entry would take long, and tell little.
      const bool narrow = bytes.size() * (layers / step) <= 16 * lookups[i]->table.size();
      space[lookups[i]->atom].range =
          narrow ? values_in(lookups[i]->table, bytes, static_cast<std::uint64_t>(site.size)).value_or(widest[i])
                 : widest[i];
    }
    ByteRange& writes = covers.writes.entries.emplace_back();
    ByteRange& reads = covers.reads.entries.emplace_back();
    for (const Placed& placed : sites) {
      ByteRange& own = placed.site.writes ? writes : reads;
      own = hull(own, narrowed_bytes(placed, space));
    }
    for (std::size_t i = 0; i < lookups.size(); ++i) space[lookups[i]->atom].range = widest[i];
  }
  space[layer].range = all_layers;
  return covers;
}

bool keeps_apart(const LayerBounds& bounds) {
  std::uint64_t end = 0;
  for (const ByteRange entry : bounds.entries) {
    if (!entry.empty() && entry.begin < std::exchange(end, entry.end)) return false;
  }
  return bounds.step == 1;
}

}  // namespace clsel::analysis
