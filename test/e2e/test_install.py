"""clsel as others get it: installed and moved, packaged, or fetched into their own build."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest
from conftest import BUILD, ROOT

pytestmark = pytest.mark.skipif("CLSEL_TEST_BUILD" in os.environ, reason="this needs the usual build folder")


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake_build(source, build, *options):
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", build, *options)
    output_of("cmake", "--build", build, "--parallel", os.cpu_count())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_find_package_builds_the_examples(node, prefix):
    cmake_build(prefix / "share/doc/clsel/examples", node.folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    node.fake("name=Card")
    assert "1048576 of 1048576" in node.run("build/example-saxpy", ranks=2).stdout
    assert "1048576 of 1048576 items are right, on 2" in node.run("build/example-share", CLSEL_RULE="all").stdout
    assert node.run("build/example-tasks").stdout == "the longest takes 350 steps\n"
    assert str(prefix) in output_of("ldd", node.folder / "build/example-pick")


def test_c99_through_pkg_config(node, prefix):
    flags = output_of("pkg-config", "--cflags", "--libs", "clsel", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    output_of(
        "cc", "-std=c99", "-pedantic-errors", ROOT / "examples/pick.c", "-o", node.folder / "pick", *flags.split()
    )
    assert node.run("./pick").stdout.endswith(": 1 4 9 16\n")


def test_fetch_content_without_mpi_or_llvm(node, tmp_path):
    # The working tree as a repository of its own, so that uncommitted changes count.
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".*", "build*", "__pycache__"))
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        output_of(*git, *command)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        include(FetchContent)
        FetchContent_Declare(clsel GIT_REPOSITORY file://{repository} GIT_TAG main)
        FetchContent_MakeAvailable(clsel)
        add_executable(saxpy ${{clsel_SOURCE_DIR}}/examples/saxpy.cpp)
        target_compile_features(saxpy PRIVATE cxx_std_20)
        target_link_libraries(saxpy PRIVATE clsel::clsel)
    """)
    # Clang is the quicker, and the usual build has covered g++.
    clang = ["-DCMAKE_CXX_COMPILER=clang++-16"] if shutil.which("clang++-16") else []
    cmake_build(tmp_path, tmp_path / "build", "-DCLSEL_MPI=OFF", "-DCLSEL_LLVM=OFF", *clang)
    assert [path.name for path in (tmp_path / "build/_deps/clsel-build/lib/clsel").iterdir()] == ["clsel-child"]
    node.drivers("pocl", "second")
    done = node.run(tmp_path / "build/saxpy")
    assert "1048576 of 1048576" in done.stdout and "llvmpipe" not in done.stdout


def test_the_manual_page_and_the_completion_know_every_command(node, prefix):
    def complete(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _clsel; echo "${COMPREPLY[@]}"'
        return node.run("bash", "-c", script, prefix / "share/bash-completion/completions/clsel", *words).stdout.split()

    commands = complete("clsel", "")
    assert {"probe", "run", "scrub"} < set(commands)
    page = (prefix / "share/man/man1/clsel.1").read_text()
    assert re.findall(r"^\.TP\n\.BR? ([a-z]+)", page, re.M) == commands
    assert complete("clsel", "exec", "--sp") == ["--split"]
    assert complete("clsel", "lease", "acquire", "--ex") == ["--expires", "--expected-runtime"]


def test_packages(node):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", node.folder.parent / "packages")
    (deb,), (tarball,) = (list(node.folder.parent.glob(f"packages/*.{kind}")) for kind in ("deb", "tar.gz"))
    needs = output_of("dpkg-deb", "--field", deb, "Depends")
    assert "libboost-program-options" in needs and "libclang-cpp16" in needs
    assert "./usr/lib/libclsel.so.1 " in output_of("dpkg-deb", "--contents", deb)
    with tarfile.open(tarball) as archive:
        archive.extractall(node.folder)
    (tree,) = node.folder.glob("clsel-*")
    assert re.search(rf"libboost_program_options\S* => {re.escape(str(tree))}/", output_of("ldd", tree / "bin/clsel"))
    foreign = re.findall(r"(\S+) => /(?:usr/)?lib", output_of("ldd", tree / "lib/clsel/clsel-compiler"))
    assert sorted(name.split(".")[0] for name in foreign) == ["libc", "libgcc_s", "libm", "libstdc++"]
    job = tree / "share/doc/clsel/examples/blur/job.json"
    done = node.run(tree / "bin/clsel", "run", job, "--scheduler", "even", "--check", ranks=2)
    assert "2 launches (2 split)" in done.stdout and "check passed" in done.stdout
