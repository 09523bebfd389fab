#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>

#include "common/application.hpp"
#include "files/io.hpp"
#include "md/field.hpp"
#include "md/reference.hpp"
#include "md/xyz.hpp"

namespace {

using md::Form;

// Of the largest sum of the sizes of the kinetic and the potential energy.
constexpr double allowed_drift = 0.01;

struct Settings {
  std::string input;
  std::string output;
  std::string density;
  std::string form = "faster";
  std::uint64_t atoms = 0;
  std::uint64_t steps = 100;
  double dt = 0.005;
  double cutoff = 2.5;
};

// Tries both forms in turn, and then keeps to the faster. The best of three times leaves compiling out.
class FormChoice {
 public:
  explicit FormChoice(const std::string& wish) {
    if (wish != "faster" && wish != "queue" && wish != "launch")
      files::refuse("--form is faster, queue or launch, not \"{}\"", wish);
    if (wish != "faster") trials_left_ = 0;
    if (wish == "launch") next_ = Form::launch;
  }

  Form next() const { return next_; }

  void took(double seconds) {
    if (trials_left_ == 0) return;
    double& best = next_ == Form::queue ? queue_seconds_ : launch_seconds_;
    best = std::min(best, seconds);
    next_ = next_ == Form::queue ? Form::launch : Form::queue;
    if (--trials_left_ > 0) return;
    next_ = queue_seconds_ < launch_seconds_ ? Form::queue : Form::launch;
    fmt::print(stderr, "forces take {:.3g} ms by queue and {:.3g} ms by launch, so the {} does the rest\n",
               1e3 * queue_seconds_, 1e3 * launch_seconds_, next_ == Form::queue ? "queue" : "launch");
  }

 private:
  Form next_ = Form::queue;
  int trials_left_ = 6;
  double queue_seconds_ = HUGE_VAL;
  double launch_seconds_ = HUGE_VAL;
};

md::Atoms first_atoms(const Settings& settings) {
  if (!settings.input.empty()) {
    if (settings.atoms > 0 || !settings.density.empty())
      files::refuse("--input gives the atoms; leave --atoms and --density out");
    std::ifstream text(settings.input, std::ios::binary);
    if (text.peek(); text.fail()) files::refuse("cannot read {}: {}", settings.input, std::strerror(errno));
    md::Frame frame = md::read_xyz(text, settings.input);
    if (!frame.remark.empty()) fmt::print(stderr, "warning: in {}, {}\n", settings.input, frame.remark);
    return std::move(frame.atoms);
  }
  const std::uint64_t count = settings.atoms > 0 ? settings.atoms : 32768;
  if (count > md::most_atoms) files::refuse("--atoms may be at most {}", md::most_atoms);
  if (settings.density == "gaussian") return md::gaussian_atoms(count);
  if (!settings.density.empty() && settings.density != "uniform")
    files::refuse("--density is uniform or gaussian, not \"{}\"", settings.density);
  return md::uniform_atoms(count);
}

void advance(std::vector<md::Vector>& values, const std::vector<md::Vector>& rates, double time) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (std::size_t d = 0; d < 3; ++d) values[i][d] += time * rates[i][d];
  }
}

double kinetic_energy(const md::Atoms& atoms) {
  double energy = 0;
  for (const auto& [u, v, w] : atoms.velocities) energy += (u * u + v * v + w * w) / 2;
  return energy;
}

md::Forces forces_at(std::uint64_t step, const md::Atoms& atoms, double cutoff, md::Field& field, FormChoice& choice) {
  try {
    const md::Cells cells = md::sort_into_cells(atoms.positions, cutoff);
    const auto start = std::chrono::steady_clock::now();
    const std::span results = field.compute(cells, choice.next());
    choice.took(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    md::Forces forces = md::gather(cells, results);
    const auto finite = [](const md::Vector& force) { return std::isfinite(force[0] + force[1] + force[2]); };
    if (const auto odd = std::ranges::find_if_not(forces.on_atoms, finite); odd != forces.on_atoms.end())
      throw std::range_error(fmt::format("atom {} lies on another", odd - forces.on_atoms.begin() + 1));
    return forces;
  } catch (const std::range_error& error) {
    if (step == 0) files::refuse("{}; lengths are in units of sigma", error.what());
    throw clsel::Failure(CLSEL_FAILED, fmt::format("at step {}, {}; lower --dt", step, error.what()));
  }
}

void simulate(clsel::Runtime& runtime, const Settings& settings, bool check) {
  if (settings.dt == 0) files::refuse("--dt must be above 0");
  if (settings.cutoff < 0.1 || settings.cutoff > 1e6) files::refuse("--cutoff is from 0.1 to 1e6");
  FormChoice choice(settings.form);
  md::Atoms atoms = first_atoms(settings);
  if (!settings.output.empty()) files::check_writable(settings.output, 14 * atoms.positions.size());

  md::Field field(runtime, settings.cutoff);
  md::Forces forces;
  double first_energy = 0;
  double drift = 0;
  double energy_scale = 0;
  double force_error = 0;
  for (std::uint64_t step = 0; step <= settings.steps; ++step) {
    if (step > 0) {
      advance(atoms.velocities, forces.on_atoms, settings.dt / 2);
      advance(atoms.positions, atoms.velocities, settings.dt);
    }
    forces = forces_at(step, atoms, settings.cutoff, field, choice);
    if (step > 0) advance(atoms.velocities, forces.on_atoms, settings.dt / 2);

    const double kinetic = kinetic_energy(atoms);
    if (step == 0) first_energy = kinetic + forces.energy;
    drift = std::max(drift, std::abs(kinetic + forces.energy - first_energy));
    energy_scale = std::max(energy_scale, kinetic + std::abs(forces.energy));
    if (step != 0 && step != settings.steps) continue;
    if (step == 0) fmt::print("step,kinetic,potential,total\n");
    fmt::print("{},{:.9g},{:.9g},{:.9g}\n", step, kinetic, forces.energy, kinetic + forces.energy);
    if (check) force_error = std::max(force_error, md::force_error(atoms.positions, settings.cutoff, forces));
  }
  if (check) {
    const double share = drift > 0 ? drift / energy_scale : 0;
    common::Application::conclude_check(
        force_error <= 1 && share <= allowed_drift,
        fmt::format("forces differ from the host's by {:.2g} of what is allowed; the energy drifted by {:.2g}%, and "
                    "{:g}% is allowed{}",
                    force_error, 100 * share, 100 * allowed_drift, share > allowed_drift ? "; lower --dt" : ""));
  }
  if (!settings.output.empty())
    files::write_whole(settings.output, [&](std::FILE* file) { md::write_xyz(file, atoms); });
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-md [options]", "Lennard-Jones dynamics in reduced units, with open boundaries.");
  Settings settings;
  app.command_line.option("atoms", settings.atoms, "N", "how many to make, without --input (32768)");
  app.command_line.option("density", settings.density, "NAME", "of those: uniform (default) or gaussian");
  app.command_line.option("input", settings.input, "FILE", "the atoms, as XYZ");
  app.command_line.option("output,o", settings.output, "FILE", "write the last step as XYZ");
  app.command_line.option("steps", settings.steps, "N", "(100)", 0);
  app.command_line.option("dt", settings.dt, "X", "the time of a step (0.005)");
  app.command_line.option("cutoff", settings.cutoff, "X", "the distance at which forces end (2.5)");
  app.command_line.option("form", settings.form, "NAME", "forces by task queue, by launch, or by the faster (default)");
  return app.run(argc, argv, [&](clsel::Runtime& runtime) { simulate(runtime, settings, app.check); });
}
