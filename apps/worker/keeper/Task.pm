# One attempt, from the fork until the last of its processes is reaped and all its output is in the spool.
#
# When the leader exits, what it left running has a short time to finish, and is then killed. Once only helpers are
# left the task is over: the pipes are drained, the relays have a moment to tell their clients, and the output has
# until the task would have been killed to reach the disk.
#
# After a fork, each page that the keeper touches costs it again, and that is much of what a short task costs.
# So what only longer tasks need (Deadlines, an Output, a SIGCHLD handler, a report of the start) is put off
# until then.
package Task;

use strict;
use warnings;
use Deadlines;
use Leader;
use Protocol;
use Streams;
use System;
use Tree;

# A task that ends sooner than this wakes the keeper and the worker once each, since its start goes unreported.
my $QUIET_MS = 20;
my $KILL_AGAIN_MS = 10;
my $KILL_CGROUP_MS = 1000;
my $POLL_MS = 50;
my $FAREWELL_MS = 250;
# How long the output of a killed task may still take.
my $LAST_FLUSH_MS = 2000;

sub new {
  my ($class, $request, $settings) = @_;
  return bless { request => $request, settings => $settings, streams => Streams->new, owned => [] }, $class;
}

sub request { return $_[0]{request} }
sub sandbox { return $_[0]{sandbox} }
sub tree { return $_[0]{tree} }
sub input { return $_[0]{streams}->input }
sub output { return $_[0]{output} }
sub terminal { return $_[0]{streams}->terminal }
sub has_started { return $_[0]{started} }
sub is_paused { return !!$_[0]{pause} }
sub is_ending { return $_[0]{killing} || defined $_[0]{tree}->status }
sub is_being_killed { return $_[0]{killing} }
sub stopped_for { return $_[0]{stopped_for} }

# Returns the result if the task cannot be started, or is over within $QUIET_MS.
sub start {
  my ($self) = @_;
  my ($request, $streams, $owned) = @$self{qw(request streams owned)};
  Leader::apply_environment($request);
  $self->{started_at_ms} = System::now_ms();
  my $lease_ends_at_ms = $request->{leaseEndsAtMs};
  return { step => 'lease', errno => 0 }
    if defined $lease_ends_at_ms && $self->{started_at_ms} >= $lease_ends_at_ms;
  if (my $step = $streams->create($request, $owned)) { return $self->fail($step) }
  my ($failure, $failure_end) = System::open_pipe() or return $self->fail('fork');
  push @$owned, $failure, $failure_end;
  if (defined $request->{sandbox}) {
    require Sandbox;
    ($self->{sandbox}, my $target) = Sandbox->create(Protocol::items($request->{sandbox}));
    return { %{ $self->fail('sandbox') }, path => $target } if !$self->{sandbox};
  }
  my $files;
  if (defined $request->{stdoutFile}) {
    require OutputFiles;
    $files = OutputFiles->start($request) // return $self->fail('fork');
  }

  my $sources = $streams->sources;
  my $pid = Leader::start($request, $self->{sandbox}, $streams, $files, $failure_end)
    // return $self->fail('fork', $files);
  System::close_descriptors(pop @$owned);
  $streams->hand_over if $request->{stdin};
  my $exit = System::open_exit_descriptor($pid);
  @$self{qw(tree failure_pipe exit_descriptor)} = (Tree->new($pid), $failure, $exit);
  if (defined $exit) { push @$owned, $exit }
  else { $self->wake_on_any_exit }
  if ($files) {
    $self->{tree}->add_helper($files->pid, 'writer');
    $self->open_output($files);
  }
  return $self->advance(System::wait_for([@$sources, $exit // ()], [], $request->{stdin} ? 0 : $QUIET_MS));
}

sub fail {
  my ($self, $step, $files) = @_;
  my $failure = { step => $step, errno => $! + 0 };
  waitpid $files->pid, 0 if $files && kill KILL => $files->pid;
  $self->release;
  return $failure;
}

sub release {
  my ($self) = @_;
  System::close_descriptors(@{ $self->{owned} });
  $SIG{CHLD} = 'DEFAULT' if $self->{handles_sigchld};
  return;
}

# A handled signal ends the keeper's wait.
sub wake_on_any_exit {
  my ($self) = @_;
  $SIG{CHLD} = sub { };
  $self->{handles_sigchld} = 1;
  return;
}

sub open_output {
  my ($self, $files) = @_;
  require Output;
  return $self->{output} = Output->new($self->{streams}->sources, $files, @$self{qw(request settings)});
}

# Those to watch for the first output.
sub silent_sources {
  my ($self) = @_;
  return $self->{output} || $self->{is_over} ? () : @{ $self->{streams}->sources };
}

sub descriptors {
  my ($self) = @_;
  my @output = $self->{output} ? $self->{output}->descriptors : $self->silent_sources;
  return (@output, grep { defined } @$self{qw(exit_descriptor failure_pipe)});
}

sub descriptors_to_write {
  my ($self) = @_;
  return map { $_ ? $_->descriptors_to_write : () } $self->input, $self->{output};
}

sub deadlines {
  my ($self) = @_;
  return $self->{deadlines} //= Deadlines->new(@$self{qw(request started_at_ms)}, $self->{settings}{unheardMs});
}

sub signals {
  my ($self) = @_;
  require Signals;
  return $self->{signals} //= Signals->new($self->{tree});
}

sub is_stopped_by_signal { return $_[0]{signals} && $_[0]{signals}->has_stopped }

# It goes out in the next `advance` in which the task may run.
sub signal {
  my ($self, $id, $signal, $is_warning, $to) = @_;
  return if !$self->signals->is_news($id);
  $self->signals->add($signal, $to) if !$is_warning || $self->deadlines->admits_warning(System::now_ms());
  return;
}

# When `advance` is due, if no descriptor is ready before.
sub next_at_ms {
  my ($self, $now_ms) = @_;
  my @next = $self->{output} ? $self->{output}->next_at_ms($now_ms) : ();
  return Deadlines::earliest(@next, $now_ms + ($self->{is_held_up} ? $POLL_MS : $KILL_AGAIN_MS)) if $self->must_kill;
  push @next, $self->deadlines->next_at_ms;
  push @next, $now_ms + $self->{pause}->wait_ms if $self->{pause};
  push @next, $self->{leftovers}->next_at_ms if $self->{leftovers};
  my $must_poll = !defined $self->{exit_descriptor} || ($self->{terminated} && $self->terminal) || $self->{stopping} && $self->{tree}->helpers('exec');
  return Deadlines::earliest(@next, $must_poll ? $now_ms + $POLL_MS : ());
}

# Does what has become possible. Returns the result once no process is left, and no output.
sub advance {
  my ($self, $ready) = @_;
  my $tree = $self->{tree};
  my $has_children = $tree->reap;
  $self->wind_up if !$self->{is_over} && !($has_children && ($tree->has_life || $self->awaits_commands));
  return $self->finish if !$has_children && (!$self->{output} || $self->{output}->is_flushed);

  my $now_ms = System::now_ms();
  $self->wake_on_any_exit if !$self->{handles_sigchld};
  $self->{exit_descriptor} = undef if defined $tree->status;
  $self->check_start if $self->{failure_pipe} && length System::wait_for([$self->{failure_pipe}], [], 0);
  $self->move_bytes($ready, $now_ms);
  $self->enforce_deadlines($now_ms) if !$self->{killing};
  $self->time_leftovers($now_ms) if defined $tree->status && !$self->{stopping} && !$self->must_kill;
  $tree->kill_members($self->is_paused) if $self->must_kill;
  $self->kill_cgroup($now_ms) if $self->must_kill && !$self->{is_over};
  $self->dismiss_helpers($now_ms) if $self->{is_over};
  return !$has_children && $self->{output}->is_flushed ? $self->finish : undef;
}

# What runs beside a task that is being stopped has the grace period too. A shell on a terminal would sit it out.
sub awaits_commands {
  my ($self) = @_;
  return $self->{stopping} && !$self->{killing} && grep { @$_ && !System::has_terminal($_->[0]) } $self->{tree}->commands;
}

# For processes that multiply faster than they are killed. It is put off, since it takes the relays too.
sub kill_cgroup {
  my ($self, $now_ms) = @_;
  my $cgroup = $self->{request}{cgroup} // return;
  return if $now_ms < ($self->{kill_cgroup_at_ms} //= $now_ms + $KILL_CGROUP_MS);
  System::write_file("$cgroup/cgroup.kill", 1);
  return;
}

sub move_bytes {
  my ($self, $ready, $now_ms) = @_;
  $self->input->advance if $self->input;
  $self->open_output if grep { vec $ready, $_, 1 } $self->silent_sources;
  my $output = $self->{output} or return;
  $output->advance($ready, $now_ms);
  $self->{is_held_up} = $self->{is_over} ? !$output->is_flushed : $output->is_blocked;
  return;
}

# Whether the task has done its work, so that nothing that befalls its leftovers is held against it.
sub has_finished {
  my ($self) = @_;
  return defined $self->{tree}->status && !$self->{is_held_up};
}

sub enforce_deadlines {
  my ($self, $now_ms) = @_;
  my $deadlines = $self->deadlines;
  $deadlines->advance($now_ms);
  if ($deadlines->stopped_for && !$self->{stopped_for}) {
    return $self->{killing} = 1 if $self->has_finished && !$self->{stopping};
    @$self{qw(stopped_for stopping leftovers)} = ($deadlines->stopped_for, 1, undef);
  }
  if ($deadlines->must_kill($now_ms)) {
    $self->{killing} = 1;
  } elsif ($deadlines->is_unheard($now_ms)) {
    $self->abandon("it was paused for $self->{settings}{unheardMs} ms");
    $self->{unheard} = defined $self->{abandoned_because};
  } elsif ($self->must_kill) {
    return;
  } elsif ($deadlines->is_paused) {
    require Pause;
    warn "paused the task: its lease has lapsed\n" if !$self->{pause};
    ($self->{pause} //= Pause->new($self->{request}{cgroup}, $self->{tree}->leader))->hold;
  } else {
    $self->resume if $self->{pause};
    $self->signals->add(@{ $self->{request} }{qw(warningSignal warningTo)}) if $deadlines->take_warning($now_ms);
    # Until exec the leader has the keeper's signal handlers, and would swallow any signal.
    return if !$self->{started};
    $self->{warned_of} = $deadlines->warned_of if !defined $self->{tree}->status;
    $self->{signals}->deliver if $self->{signals};
    $self->terminate if $self->{stopped_for};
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
  if (!$self->{terminated}++) {
    $self->{tree}->terminate;
    $self->{signals}->continue_if_stopped if $self->{signals};
  }
  $self->terminal->hang_up_shell if $self->terminal;
  return;
}

# While the task is being stopped, its processes get the grace period even if the leader has exited.
sub expect_stop {
  my ($self) = @_;
  @$self{qw(stopping leftovers)} = (1, undef);
  return;
}

# Has the task killed, though no worker asked for that.
sub abandon {
  my ($self, $cause) = @_;
  $self->{abandoned_because} //= $cause if !$self->has_finished;
  $self->{killing} = 1;
  return;
}

sub must_kill {
  my ($self) = @_;
  return $self->{killing} || $self->{leftovers_are_due} || $self->{is_over};
}

sub time_leftovers {
  my ($self, $now_ms) = @_;
  require Leftovers;
  my $leftovers = $self->{leftovers} //= Leftovers->new($now_ms);
  my $is_held_up = $self->{is_held_up} || $self->is_paused;
  $self->{leftovers_are_due} = $leftovers->have_had_their_time($self->{tree}, $now_ms, $is_held_up);
  return;
}

sub check_start {
  my ($self) = @_;
  $self->{failure} = Leader::failure_in(delete $self->{failure_pipe}, $self->{request});
  return $self->{killing} = 1 if $self->{failure};
  $self->{started} = 1;
  System::kill_group_with_keeper($self->{tree}->leader) if !defined $self->{tree}->status;
  return;
}

sub wind_up {
  my ($self) = @_;
  $self->{is_over} = 1;
  $self->{tree}->kill_members if !$System::IS_SUBREAPER;
  $self->open_output if !$self->{output} && length System::wait_for($self->{streams}->sources, [], 0);
  $self->{output}->drain if $self->{output};
  return;
}

sub dismiss_helpers {
  my ($self, $now_ms) = @_;
  my $tree = $self->{tree};
  $tree->kill_commands;
  my $is_late = $self->is_paused || $now_ms >= ($self->{farewell_at_ms} //= $now_ms + $FAREWELL_MS);
  System::signal_each(KILL => $tree->helpers('terminal', $is_late ? 'exec' : ()));
  # A pause may have stopped it.
  kill CONT => $tree->helpers('writer');
  return if !$self->{killing} || $now_ms < ($self->{give_up_at_ms} //= $now_ms + $LAST_FLUSH_MS);
  kill KILL => $tree->helpers('writer');
  $self->{output}->give_up if $self->{output};
  return;
}

sub finish {
  my ($self) = @_;
  $self->check_start if $self->{failure_pipe};
  $self->release;
  return $self->{failure} if $self->{failure};
  warn "killed the task: $self->{abandoned_because}\n" if $self->{abandoned_because};
  my ($tree, $output, $deadlines, $now_ms) = (@$self{qw(tree output deadlines)}, System::now_ms());
  return {
    status => $tree->status,
    cpu_ms => $tree->cpu_ms,
    $output ? $output->totals : (output_bytes => 0, unstored_bytes => 0),
    abandoned => defined $self->{abandoned_because},
    unheard => $self->{unheard},
    ran_ms => $now_ms - $self->{started_at_ms},
    paused_ms => $deadlines ? $deadlines->paused_ms($now_ms) : 0,
    stopped_for => $self->{stopped_for},
    warned_of => $self->{warned_of},
    timeout_ms => $deadlines && $deadlines->changed_timeout_ms,
  };
}

1;
