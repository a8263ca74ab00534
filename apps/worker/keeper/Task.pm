# The processes of one attempt, from the fork until the last of them is reaped.
#
# The leader is the process that runs the command. Its exit status is the task's, and when it exits, all that it
# left running is killed. The keeper is a subreaper, so it has a child for as long as it has any descendant.
#
# After a fork, each page that the keeper touches costs it again, and that is much of what a short task costs.
# So what only longer tasks need (Deadlines, an Output, a SIGCHLD handler, a report of the start) is put off
# until then.
package Task;

use strict;
use warnings;
use Deadlines;
use Output;
use Pause;
use Protocol;
use System;

# A task that ends sooner than this wakes the keeper and the worker once each, since its start goes unreported.
my $QUIET_MS = 20;
my $KILL_AGAIN_MS = 10;
my $POLL_MS = 50;
my $MAX_REAPS_PER_TURN = 1000;
my $MAX_FINAL_READS = 64;
my $FAILURE_BYTES = 64;

sub new {
  my ($class, $request, $settings) = @_;
  return bless { request => $request, settings => $settings, owned => [], cpu_us => 0 }, $class;
}

sub leader { return $_[0]{leader} }
sub has_started { return $_[0]{started} }
sub output { return $_[0]{output} }
sub stored_bytes { return $_[0]{output} ? $_[0]{output}->stored_bytes : 0 }

# Returns the result if the task cannot be started, or is over within $QUIET_MS.
sub start {
  my ($self) = @_;
  my ($request, $owned) = @$self{qw(request owned)};
  my @command = Protocol::items($request->{command});
  # The keeper's own environment is the task's.
  for my $change (Protocol::items($request->{env})) {
    my ($name, $value) = split /=/, $change, 2;
    if (defined $value) { $ENV{$name} = $value }
    else { delete $ENV{$name} }
  }
  $self->{started_at_ms} = System::now_ms();
  my $lease_ends_at_ms = $request->{leaseEndsAtMs};
  return { step => 'lease', errno => 0 }
    if defined $lease_ends_at_ms && $self->{started_at_ms} >= $lease_ends_at_ms;
  for (1 .. 3) {
    my @ends = System::open_pipe() or return $self->fail_to_fork;
    push @$owned, @ends;
  }
  my ($stdout, $stdout_end, $stderr, $stderr_end, $failure, $failure_end) = @$owned;
  @$self{qw(pipes failure_pipe)} = ([$stdout, $stderr], $failure);
  if (defined $request->{uid}) {
    # Only their owner can open them again as /dev/stdout and /dev/stderr.
    chown($request->{uid}, -1, "/dev/fd/$stdout", "/dev/fd/$stderr") == 2
      or warn "cannot give the task its pipes: $!\n";
  }

  my $keeper = $$;
  my $pid = fork // return $self->fail_to_fork;
  if ($pid == 0) {
    my $step = become_task($request, \@command, $stdout_end, $stderr_end, $keeper);
    my $text = "$step " . ($! + 0);
    POSIX::write($failure_end, $text, length $text);
    POSIX::_exit(127);
  }
  # The other write ends stay open, so that a task's exit wakes the keeper once and not three times.
  @$owned = ($stdout, $stdout_end, $stderr, $stderr_end, $failure);
  System::close_descriptors($failure_end);
  my $exit = System::open_exit_descriptor($pid);
  @$self{qw(leader exit_descriptor)} = ($pid, $exit);
  if (defined $exit) { push @$owned, $exit }
  else { $self->wake_on_any_exit }
  return $self->advance(System::wait_for([$stdout, $stderr, $exit // ()], [], $QUIET_MS));
}

sub fail_to_fork {
  my ($self) = @_;
  my $failure = { step => 'fork', errno => $! + 0 };
  System::close_descriptors(@{ $self->{owned} });
  return $failure;
}

# A handled signal ends the keeper's wait.
sub wake_on_any_exit {
  my ($self) = @_;
  $SIG{CHLD} = sub { };
  $self->{handles_sigchld} = 1;
  return;
}

# In the child. Returns only if it fails: the step, with the cause in $!.
sub become_task {
  my ($request, $command, $stdout, $stderr, $keeper) = @_;
  # The caller reports a failure, and a child must not write to the worker.
  no warnings qw(exec newline);
  POSIX::setsid() > 0 or return 'fork';
  POSIX::dup2($stdout, 1) && POSIX::dup2($stderr, 2) or return 'fork';
  if (defined $request->{cgroup}) {
    System::write_file("$request->{cgroup}/cgroup.procs", $$) or return 'cgroup';
  }
  if (defined $request->{uid}) {
    System::become_user($request->{uid}, Protocol::items($request->{groups})) or return 'user';
  }
  System::die_with_keeper($keeper) or return 'fork';
  chdir $request->{cwd} or return 'folder';
  exec { $command->[0] } @$command;
  my ($program, $errno) = ($command->[0], $! + 0);
  # A folder on PATH that is closed to the user would make every missing program look forbidden.
  my $missing = $program !~ m{/} && !grep { -e "$_/$program" } split /:/, $ENV{PATH} // '';
  $! = $missing ? POSIX::ENOENT : $errno;
  return 'program';
}

sub descriptors {
  my ($self) = @_;
  return (@{ $self->{pipes} }, grep { defined } @$self{qw(exit_descriptor failure_pipe)});
}

sub deadlines {
  my ($self) = @_;
  return $self->{deadlines} //= Deadlines->new(@$self{qw(request started_at_ms)}, $self->{settings}{unheardMs});
}

# When `advance` is due, if no descriptor is ready before.
sub next_at_ms {
  my ($self, $now_ms) = @_;
  return $now_ms + $KILL_AGAIN_MS if $self->must_kill;
  my @next = $self->deadlines->next_at_ms;
  push @next, $now_ms + $self->{pause}->wait_ms if $self->{pause};
  my $must_poll = !defined $self->{exit_descriptor} || ($self->{output} && $self->{output}->has_pending);
  return Deadlines::earliest(@next, $must_poll ? $now_ms + $POLL_MS : ());
}

# Does what has become possible. Returns the result once no process is left.
sub advance {
  my ($self, $ready) = @_;
  if (!$self->reap) {
    my $result = $self->finish;
    System::close_descriptors(@{ $self->{owned} });
    $SIG{CHLD} = 'DEFAULT' if $self->{handles_sigchld};
    return $result;
  }
  $self->wake_on_any_exit if !$self->{handles_sigchld};
  $self->check_start if $self->{failure_pipe} && length System::wait_for([$self->{failure_pipe}], [], 0);
  $self->enforce_deadlines if !$self->must_kill;
  $self->kill_children if $self->must_kill;
  $self->read_output($ready);
  $self->{output}->flush_if_due if $self->{output};
  return;
}

sub enforce_deadlines {
  my ($self) = @_;
  my ($deadlines, $now_ms) = ($self->deadlines, System::now_ms());
  $deadlines->advance($now_ms);
  $self->expect_stop if $deadlines->stopped_for;
  if ($deadlines->must_kill($now_ms)) {
    $self->{killing} = 1;
  } elsif ($deadlines->is_unheard($now_ms)) {
    $self->{unheard} = 1;
    $self->abandon("it was paused for $self->{settings}{unheardMs} ms");
  } elsif ($deadlines->is_paused) {
    warn "paused the task: its lease has lapsed\n" if !$self->{pause};
    ($self->{pause} //= Pause->new($self->{request}{cgroup}, $self->{leader}))->hold;
  } else {
    $self->resume if $self->{pause};
    # Until exec the leader has the keeper's signal handlers, and would swallow SIGTERM.
    $self->terminate if $deadlines->stopped_for && $self->{started} && !$self->{terminated};
  }
  return;
}

sub resume {
  my ($self) = @_;
  delete($self->{pause})->release;
  warn "resumed the task: its lease is renewed\n";
  return;
}

sub terminate {
  my ($self) = @_;
  $self->{terminated} = 1;
  my @descendants = System::descendants();
  # Those that are not found have exited in the meantime.
  kill TERM => @descendants ? @descendants : -$self->{leader};
  return;
}

# While the task is being stopped, its processes get the grace period even if the leader has exited.
sub expect_stop {
  my ($self) = @_;
  $self->{stopping} = 1;
  return;
}

# Has the task killed, though no worker asked for that.
sub abandon {
  my ($self, $cause) = @_;
  $self->{killing} = 1;
  $self->{abandoned_because} = $cause if !defined $self->{status};
  return;
}

sub must_kill {
  my ($self) = @_;
  return $self->{killing} || (defined $self->{status} && !$self->{stopping});
}

# A child's id cannot be reused before it is reaped, so this never hits a stranger. Its own children then
# become the keeper's, and go in the next turn.
sub kill_children {
  my ($self) = @_;
  # The kernel continues a stopped process group that loses its parent, so those of a paused task go first.
  kill KILL => reverse System::descendants() if $self->{pause};
  for my $pid (System::children()) {
    my $group = getpgrp $pid;
    kill KILL => $pid, $group > 1 && $group != getpgrp() ? -$group : ();
  }
  kill KILL => -$self->{leader} if $self->{leader} && !$System::IS_SUBREAPER;
  return;
}

# Returns whether any child is left.
sub reap {
  my ($self) = @_;
  for (1 .. $MAX_REAPS_PER_TURN) {
    my ($pid, $status, $cpu_us) = System::reap_child();
    return $pid == 0 if $pid <= 0;
    $self->{cpu_us} += $cpu_us;
    next if $pid != $self->{leader} || defined $self->{status};
    $self->{status} = $status;
    $self->{exit_descriptor} = undef;
  }
  return 1;
}

# exec closes the failure pipe. Otherwise the child writes the step that failed, and its errno.
sub check_start {
  my ($self) = @_;
  my $pipe = delete $self->{failure_pipe};
  POSIX::read($pipe, my $text, $FAILURE_BYTES) or die "cannot learn whether the task started: $!\n";
  if (length $text) {
    my ($step, $errno) = split ' ', $text;
    $self->{failure} = { step => $step, errno => $errno };
    return;
  }
  $self->{started} = 1;
  System::kill_group_with_keeper($self->{leader}) if !defined $self->{status};
  return;
}

sub read_output {
  my ($self, $ready) = @_;
  for my $stream (1, 2) {
    my $pipe = $self->{pipes}[$stream - 1];
    next if !vec $ready, $pipe, 1;
    POSIX::read($pipe, my $data, $self->{settings}{chunkBytes}) or die "cannot read the task's output: $!\n";
    $self->{output} //= Output->new("$self->{request}{spoolPrefix}.out", $self->{settings});
    $self->{output}->add($stream, $data);
  }
  return;
}

sub finish {
  my ($self) = @_;
  $self->check_start if $self->{failure_pipe};
  return $self->{failure} if $self->{failure};
  $self->kill_children if !$System::IS_SUBREAPER;
  # Bounded, as a process outside the tree may have been handed a pipe.
  for (1 .. $MAX_FINAL_READS) {
    my $ready = System::wait_for($self->{pipes}, [], 0);
    last if !length $ready;
    $self->read_output($ready);
  }
  warn "killed the task: $self->{abandoned_because}\n" if $self->{abandoned_because};
  my ($output, $deadlines, $now_ms) = (@$self{qw(output deadlines)}, System::now_ms());
  my $unstored_bytes = $output ? $output->finish : 0;
  return {
    status => $self->{status},
    cpu_ms => $self->{cpu_us} / 1000,
    output_bytes => $output ? $output->stored_bytes : 0,
    unstored_bytes => $unstored_bytes,
    abandoned => defined $self->{abandoned_because},
    unheard => $self->{unheard},
    ran_ms => $now_ms - $self->{started_at_ms},
    paused_ms => $deadlines ? $deadlines->paused_ms($now_ms) : 0,
    stopped_for => $deadlines && $deadlines->stopped_for,
  };
}

1;
