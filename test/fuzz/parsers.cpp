// libFuzzer's entry to each parser that clsel has. FUZZ_PARSER names one. A refusal is the only allowed failure.

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "command/checkpoint.hpp"
#include "command/report.hpp"
#include "command/source_identity.hpp"
#include "files/io.hpp"
#include "lu/hpl_input.hpp"
#include "md/xyz.hpp"
#include "model/error.hpp"
#include "platform/binary.hpp"
#include "tpacf/catalogue.hpp"

using namespace clsel;

namespace {

// In the working folder, which scripts/fuzz fills with what the seeds refer to.
std::string as_file(const std::string& bytes) {
  static const std::string path = fmt::format("input-{}", getpid());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void read_array(const std::string& bytes) { files::load(as_file(bytes)); }

void read_report(const std::string& bytes) {
  command::Report report;
  command::load_report(as_file(bytes), report);
  report.selection = select(report.survey.devices, report.options);
  command::report_table(report);
  command::report_html(report);
  command::report_json(report);
}

void read_source(const std::string& bytes) {
  command::source_identity({"k", bytes.substr(bytes.find('\n') + 1), bytes.substr(0, bytes.find('\n')), "k.cl"});
}

void read_catalogue(const std::string& bytes) {
  std::istringstream text(bytes);
  tpacf::read_catalogue(text, "sky", {bytes.size() % 4 == 0 ? "2,3" : "", ""});
}

void read_atoms(const std::string& bytes) {
  std::istringstream text(bytes);
  md::read_xyz(text, "atoms");
}

void read_selection(const std::string& bytes) {
  const std::vector<Device> devices{{{.id = "card-1", .name = "A Card"}}, {{.id = "cpu-1@2", .name = "CPU"}}};
  bytes.size() % 2 == 0 ? void(parse_requirements(bytes)) : void(find_named(bytes, devices));
}

// The input takes the place of a true checkpoint's tail, or of all of it.
void read_checkpoint(const std::string& bytes) {
  static const command::Job job{
      {{"a", {CLSEL_UINT8, {20}}}}, {{{"k"}}, {}, {{{}, {}, {BufferArgument{{BufferId{0}, 20}}}}}}, 9};
  const auto ignore = [](std::size_t, std::uint64_t, std::span<std::byte>) {};
  static const command::CheckpointFile file(fmt::format("folder-{}", getpid()), job);
  static const std::string whole = (file.save(3, ignore), files::read_text(file.path()));
  std::ofstream(file.path(), std::ios::binary)
      << whole.substr(0, bytes.empty() ? 0 : static_cast<unsigned char>(bytes[0]) % 128)
      << bytes.substr(bytes.empty() ? 0 : 1);
  file.load(ignore);
}

const std::map<std::string, void (*)(const std::string&)> parsers{
    {"npy", read_array},
    {"image", read_array},
    {"job", [](const std::string& bytes) { command::load_job(as_file(bytes)); }},
    {"report", read_report},
    {"source", read_source},
    {"catalogue", read_catalogue},
    {"xyz", read_atoms},
    {"hpl", [](const std::string& bytes) { lu::parse_hpl_input(bytes); }},
    {"binary", [](const std::string& bytes) { icd::from_binary("clsel program 1\n" + bytes); }},
    {"selection", read_selection},
    {"checkpoint", read_checkpoint},
    {"message",
     [](const std::string& bytes) { decode(encode(Goodbye{}).substr(0, encode(Goodbye{}).find('\n') + 1) + bytes); }},
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto parse = parsers.at(std::getenv("FUZZ_PARSER"));
  try {
    parse({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
  } catch (const Failure&) {
  }
  return 0;
}
