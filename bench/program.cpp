// Plain OpenCL programs that know nothing of clsel: bench-program NAME SIZE COUNT PASSES. Each prints the seconds of
// every pass, and checks its results.

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "plate.hpp"

namespace {

using Words = std::vector<cl_uint>;
using bench::require;

struct Program : bench::FirstDevice {
  std::size_t size = 0;
  std::size_t count = 0;
  std::size_t passes = 0;

  cl::Buffer buffer_of(Words words) const { return {context, CL_MEM_COPY_HOST_PTR, 4 * words.size(), words.data()}; }
  Words read(const cl::Buffer& buffer) const {
    Words words(buffer.getInfo<CL_MEM_SIZE>() / 4);
    queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4 * words.size(), words.data());
    return words;
  }
  template <class... Arguments>
  void launch(cl::Kernel& kernel, const cl::NDRange& global, const cl::NDRange& local,
              const Arguments&... arguments) const {
    cl_uint position = 0;
    (kernel.setArg(position++, arguments), ...);
    queue.enqueueNDRangeKernel(kernel, cl::NullRange, global, local);
  }
  void time(const std::function<void(cl_uint)>& pass, const std::function<void(cl_uint)>& check = {}) const {
    for (cl_uint i = 0; i < passes; ++i) {
      const double start = bench::now();
      pass(i);
      queue.finish();
      std::cout << bench::now() - start << std::endl;
      if (check) check(i);
    }
  }
};

cl_uint mix_in(cl_uint x, std::size_t rounds) {
  for (cl_uint i = 0; i < rounds; ++i) x = (x ^ (x >> 13U)) * 2654435761U + i;
  return x;
}

// COUNT independent launches of one work-group and SIZE rounds, each with a read that does not block.
void sweep(const Program& p) {
  cl::Kernel churn(p.program, "churn");
  std::vector<Words> results(p.count, Words(64));
  std::vector<cl::Buffer> buffers;
  for (const Words& words : results) buffers.push_back(p.buffer_of(words));
  const auto pass = [&](cl_uint number) {
    for (cl_uint i = 0; i < p.count; ++i) {
      p.launch(churn, 64, 64, buffers[i], 1000 * number + i, static_cast<cl_uint>(p.size));
      p.queue.enqueueReadBuffer(buffers[i], CL_FALSE, 0, 256, results[i].data());
    }
  };
  p.time(pass, [&](cl_uint number) {
    for (cl_uint i = 0; i < p.count; ++i) require(results[i][i % 64] == mix_in(1000 * number + i + i % 64, p.size));
  });
}

// One launch of COUNT work-items and SIZE rounds, and its read.
void one_launch(const Program& p) {
  cl::Kernel churn(p.program, "churn");
  const cl::Buffer out = p.buffer_of(Words(p.count));
  Words result;
  const auto pass = [&](cl_uint number) {
    p.launch(churn, p.count, 64, out, number, static_cast<cl_uint>(p.size));
    result = p.read(out);
  };
  p.time(pass, [&](cl_uint number) {
    for (cl_uint i = 0; i < p.count; i += 61) require(result[i] == mix_in(number + i, p.size));
  });
}

// COUNT steps on a plate of side SIZE, with or without a wait after each.
void stencil(const Program& p, bool waits) {
  const bench::Plate plate{p.size};
  std::vector<float> cells = plate.rows(0, plate.pitch(), 0);
  std::array<cl::Buffer, 2> buffers;
  for (cl::Buffer& buffer : buffers)
    buffer = cl::Buffer(p.context, CL_MEM_COPY_HOST_PTR, 4 * cells.size(), cells.data());
  cl::Kernel relax(p.program, "relax");
  p.time([&](cl_uint) {
    for (std::size_t step = 0; step < p.count; ++step) {
      p.launch(relax, {p.size, p.size}, {256, 1}, buffers[0], buffers[1], static_cast<cl_int>(p.size));
      std::swap(buffers[0], buffers[1]);
      if (waits) p.queue.finish();
    }
  });
  p.queue.enqueueReadBuffer(buffers[0], CL_TRUE, 0, 4 * cells.size(), cells.data());
  plate.check(cells, 0, p.passes * p.count);
}

// COUNT frames of SIZE words. Each is written, goes through three kernels, and is read, none of which blocks.
void frames(const Program& p) {
  cl::Kernel filter(p.program, "filter");
  Words in(p.size);
  std::iota(in.begin(), in.end(), 0);
  std::vector<Words> out(p.count, in);
  std::vector<std::array<cl::Buffer, 2>> buffers;
  while (buffers.size() < p.count) buffers.push_back({p.buffer_of(in), p.buffer_of(in)});
  const auto pass = [&](cl_uint number) {
    for (cl_uint i = 0; i < p.count; ++i) {
      const auto& [a, b] = buffers[i];
      p.queue.enqueueWriteBuffer(a, CL_FALSE, 0, 4 * p.size, in.data());
      p.launch(filter, p.size, 256, a, b, i);
      p.launch(filter, p.size, 256, b, a, number);
      p.launch(filter, p.size, 256, a, b, 1U);
      p.queue.enqueueReadBuffer(b, CL_FALSE, 0, 4 * p.size, out[i].data());
    }
  };
  p.time(pass, [&](cl_uint number) {
    for (cl_uint i = 0; i < p.count; ++i) {
      for (cl_uint k = 0; k < p.size; ++k) require(out[i][k] == 3 * (3 * (3 * k + i) + number) + 1);
    }
  });
}

// COUNT short launches of SIZE work-items, one behind the other.
void stream(const Program& p) {
  cl::Kernel add_one(p.program, "add_one");
  const cl::Buffer values = p.buffer_of(Words(p.size));
  p.time([&](cl_uint) {
    for (std::size_t i = 0; i < p.count; ++i) p.launch(add_one, p.size, 256, values);
  });
  require(p.read(values) == Words(p.size, static_cast<cl_uint>(p.passes * p.count)));
}

// One launch on a part of a matrix of side SIZE, and a read of the whole result.
void part(const Program& p, const std::string& name) {
  const std::size_t side = p.size;
  Words in(side * side);
  std::iota(in.begin(), in.end(), 1);
  const cl::Buffer from = p.buffer_of(in);
  const cl::Buffer to = p.buffer_of(Words(in.size()));
  cl::Kernel kernel(p.program, name.c_str());
  const cl::NDRange global = name == "column" ? cl::NDRange(side)
                             : name == "tile" ? cl::NDRange(128, 128)
                                              : cl::NDRange(side, side);
  p.time([&](cl_uint) {
    p.launch(kernel, global, name == "column" ? cl::NDRange(16) : cl::NDRange(16, 16), from, to,
             static_cast<cl_int>(side));
  });
  const Words out = p.read(to);
  for (std::size_t i = 0; i < out.size(); ++i) {
    const std::size_t x = i % side;
    const std::size_t y = i / side;
    const bool touched = name == "column" ? x == 5 : x - 128 < 128 && y - 64 < 128;
    require(out[i] == (name == "transpose" ? in[x * side + y] + 1 : touched ? in[i] + 1 : 0));
  }
}

// One launch over COUNT elements of SIZE rounds, whose places come from a random permutation, and its read.
void irregular(const Program& p, const std::string& name) {
  constexpr std::size_t bins = 1024;
  constexpr cl_uint row_length = 8;
  std::mt19937 random(1);
  Words places(p.count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::shuffle(places, random);
  Words starts{0};
  while (starts.size() < p.count / row_length) starts.push_back(static_cast<cl_uint>(random() % p.count));
  starts.push_back(static_cast<cl_uint>(p.count));
  std::ranges::sort(starts);

  cl::Kernel kernel(p.program, name.c_str());
  const bool sparse = name == "sparse_product";
  const std::size_t items = sparse ? starts.size() - 1 : p.count;
  Words result(name == "histogram" ? bins : items);
  const cl::Buffer in = p.buffer_of(places);
  const cl::Buffer x = p.buffer_of(places);
  const cl::Buffer rows = p.buffer_of(starts);
  const cl::Buffer out = p.buffer_of(result);
  const auto rounds = static_cast<cl_uint>(p.size);
  p.time([&](cl_uint) {
    sparse ? p.launch(kernel, items, 64, rows, in, x, out, rounds) : p.launch(kernel, items, 64, in, out, rounds);
    result = p.read(out);
  });
  Words expected(result.size());
  for (std::size_t i = 0, row = 0; i < p.count; ++i) {
    while (starts[row + 1] <= i) ++row;
    const cl_uint value = mix_in(sparse ? places[places[i]] : places[i], p.size);
    const auto passes = static_cast<cl_uint>(p.passes);
    name == "histogram" ? expected[value % bins] += passes : expected[sparse ? row : places[i]] += passes * value;
  }
  require(result == expected);
}

// COUNT buffers, launches, rectangles, small writes or threads, beside one large buffer that the devices hold.
void many(const Program& p, const std::string& what) {
  cl::Kernel add_one(p.program, "add_one");
  const std::size_t words = 64 * p.count;
  const cl::Buffer large = p.buffer_of(Words(words));
  const Words zeros(64);
  const auto on_thread = [&] {
    Program own = p;
    own.queue = cl::CommandQueue(p.context);
    cl::Kernel kernel(p.program, "add_one");
    const cl::Buffer small = own.buffer_of(zeros);
    for (int i = 0; i < 20; ++i) {
      own.launch(kernel, 64, 64, small);
      own.queue.finish();
    }
    require(own.read(small) == Words(64, 20));
  };
  p.time([&](cl_uint) {
    std::vector<cl::Buffer> buffers;
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < p.count; ++i) {
      if (what == "buffers" || (what == "launches" && i == 0)) buffers.push_back(p.buffer_of(zeros));
      if (!buffers.empty()) p.launch(add_one, 64, 64, buffers.back());
      if (what == "writes") p.queue.enqueueWriteBuffer(large, CL_TRUE, 256 * i, 4, zeros.data());
      if (what == "rectangles")
        p.queue.enqueueWriteBufferRect(large, CL_TRUE, {32 * i, 0, 0}, {0, 0, 0}, {32, 8, 1}, 32 * p.count, 0, 0, 0,
                                       zeros.data());
      if (what == "threads") threads.emplace_back(on_thread);
    }
    if (!buffers.empty()) require(p.read(buffers.back()) == Words(64, what == "buffers" ? 1 : p.count));
    p.launch(add_one, words, 64, large);
  });
  const Words result = p.read(large);
  require(result.back() == (what == "rectangles" ? 1 : p.passes) && (what != "writes" || result.front() == 1));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: bench-program NAME SIZE COUNT PASSES");
  const std::string name = argv[1];
  const Program p{{}, std::stoul(argv[2]), std::stoul(argv[3]), std::stoul(argv[4])};
  std::map<std::string, std::function<void()>> programs{{"sweep", [&] { sweep(p); }},
                                                        {"launch", [&] { one_launch(p); }},
                                                        {"stencil", [&] { stencil(p, false); }},
                                                        {"waiting-stencil", [&] { stencil(p, true); }},
                                                        {"frames", [&] { frames(p); }},
                                                        {"stream", [&] { stream(p); }}};
  for (const char* shape : {"column", "tile", "transpose"}) programs[shape] = [&] { part(p, name); };
  for (const char* kind : {"histogram", "scatter", "sparse_product"}) programs[kind] = [&] { irregular(p, name); };
  for (const char* what : {"buffers", "launches", "rectangles", "writes", "threads"})
    programs[what] = [&] { many(p, name); };
  if (!programs.contains(name)) throw std::runtime_error("there is no program " + name);
  programs[name]();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
