// Threads that do work before it is asked for.
//
// No answer depends on them: whoever needs a result that is not there yet works it out itself.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "file.h"

namespace abicheck {

class Workers {
 public:
  // A task gets a cache that is its thread's own. It may decline, or run out of memory.
  using Task = std::function<void(Cache&)>;

  ~Workers() { stop(); }

  // Any thread may add a task. It waits in the queue until there is a thread for it.
  void add(Task task);
  void add_in_front(Task task);

  // Starts threads until this many are at work. Each ends when it finds the queue empty.
  void hire(size_t count);

  // Drops the tasks that have not begun, and returns once the threads are gone.
  void stop();

 private:
  struct Worker {
    std::thread thread;
    pid_t number = 0;  // This is what the kernel knows the thread by.
  };

  Task next_task();
  void work(Worker& self);
  static void wait_for(std::deque<Worker>& workers);

  std::mutex mutex_;  // This guards all that follows.
  std::deque<Task> queue_;
  std::deque<Worker> workers_;
  size_t busy_ = 0;
  bool is_stopping_ = false;
};

}  // namespace abicheck
