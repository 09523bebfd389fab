// What release 1 stored must open whole. Add to test/fixtures, and never change what is there.

#include <doctest/doctest.h>

#include "api/survey.hpp"
#include "files/io.hpp"
#include "platform/binary.hpp"
#include "store/json.hpp"
#include "store/store.hpp"

using namespace clsel;

namespace {

// Fields may be added.
void check_holds(const Json& loaded, const std::string& kind) {
  const Json stored = parse_json(files::read_text(FIXTURES "/cache/" + kind + "/one.json")).at("record").flatten();
  const Json found = loaded.flatten();
  for (const auto& entry : stored.items())
    CHECK_MESSAGE(found.value(entry.key(), Json()) == entry.value(), kind, entry.key());
}

store::Key key_of(const std::string& kind) {
  return {"one", parse_json(files::read_text(FIXTURES "/cache/" + kind + "/one.json")).at("stamp")};
}

}  // namespace

TEST_CASE("the cache's records") {
  const std::string before = setting("", "CLSEL_CACHE_DIR");
  setenv("CLSEL_CACHE_DIR", FIXTURES "/cache", 1);
  check_holds(store::load_profile(key_of("profiles")).value_or(Profile{}), "profiles");
  check_holds(store::load_baseline(key_of("baselines")).value_or(Profile{}), "baselines");
  check_holds(store::load_link(key_of("links")).value_or(LinkProfile{}), "links");
  check_holds(store::load_history("one"), "rates");
  setenv("CLSEL_CACHE_DIR", before.c_str(), 1);
}

TEST_CASE("a program's binary") {
  const std::string binary = files::read_text(FIXTURES "/program.bin");
  const icd::Code code = icd::from_binary(binary).value_or(icd::Code{});
  REQUIRE(code.units.size() == 2);
  CHECK((code.linked && code.type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE));
  CHECK(code.units[0].options == "-DN=1");
  CHECK(code.units[1].source == "__kernel void k() {}\n");
  CHECK_FALSE(icd::from_binary(binary.substr(0, binary.size() - 1)));
  CHECK(icd::to_binary(code) == binary);

  icd::Code with_headers = code;
  with_headers.units[0].includes = {"/a", "/b", {{"/a/x.h", "int x;\n"}, {"/a/empty.h", ""}}};
  const std::string longer = icd::to_binary(with_headers);
  CHECK(icd::from_binary(longer).value_or(icd::Code{}).units.at(0).includes.files.at(1).path == "/a/empty.h");
  CHECK_FALSE(icd::from_binary(longer.substr(0, longer.size() - 2)));
}
