#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "server/registry/stores/database.h"

namespace viterbi::registry {

// Waits for what another thread or process should soon bring about.
inline bool Eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "viterbi-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  void Write(const std::string& name, const std::string& text) const {
    std::ofstream(*this / name) << text;
  }

 private:
  std::string path_;
};

inline void RunSql(const std::string& location, const std::string& sql) {
  const Database database = location.starts_with("postgresql:") ? PostgresDatabase(location).value()
                                                                : SqliteDatabase(location);
  database.connect().value()->Query(sql, {}).value();
}

// One server for the whole test program.
class ScratchPostgres {
 public:
  // Running, with no tables.
  static ScratchPostgres& Emptied() {
    static ScratchPostgres server;
    server.Start();
    RunSql(server.url(), "DROP SCHEMA public CASCADE");
    RunSql(server.url(), "CREATE SCHEMA public");
    return server;
  }

  ~ScratchPostgres() { Crash(); }

  std::string url(const std::string& password = "hunter2") const {
    return "postgresql://viterbi:" + password + "@/postgres?host=" + folder_.path();
  }

  void Start() {
    if (process_ != 0) return;
    std::string script = TEST_FOLDER "/run-postgres";
    std::string folder = folder_.path();
    char* const arguments[] = {script.data(), folder.data(), nullptr};
    if (posix_spawn(&process_, arguments[0], nullptr, nullptr, arguments, environ) != 0 ||
        !Eventually([&] { return PostgresDatabase(url())->connect().ok(); })) {
      throw std::runtime_error("PostgreSQL did not start; is Debian's package installed?");
    }
  }

  // Stops it with no checkpoint and no farewell.
  void Crash() {
    if (process_ == 0) return;
    kill(process_, SIGQUIT);
    waitpid(std::exchange(process_, 0), nullptr, 0);
  }

 private:
  ScratchFolder folder_;
  pid_t process_ = 0;
};

}  // namespace viterbi::registry
