# The keeper's loop.
#
# Each turn waits in one select, for the task, the worker or the nearest deadline, and then lets each of them
# go on. The only other waits are bounded: a task's first 20 ms, and the moment that it takes to pause one. So a
# frozen worker does not hold up the task, nor a stuck task the worker.
#
# A result is sent to the worker, and is kept until the next request shows that the worker has journaled it.
# When the connection ends first, the result is written beside the output instead, and the keeper exits. A task
# that is still running goes on, and a new worker can connect to `<socketFolder>/<pid>.sock`. If no worker
# holds the folder's lock for the request's `orphanMs`, the task is killed. Its lease, timeout and stop hold
# whatever becomes of the worker.
#
# Warnings go to the worker, or else to standard error, which is a file that the next worker reads.
package Keeper;

use strict;
use warnings;
use Alarm;
use Connection;
use Listener;
use Protocol;
use Relays;
use System;
use Task;

my $FIRST_WORKER_DESCRIPTOR = 3;
my $LOCK_CHECK_MS = 500;
# A signal that comes just before a wait does not end it, so no wait is longer than this.
my $MAX_WAIT_MS = 1000;
my $MAX_WARNINGS_PER_ATTEMPT = 100;

my %HANDLERS = (
  hello => \&on_hello,
  run => \&on_run,
  renew => \&on_renew,
  stop => \&on_stop,
  retime => \&on_retime,
  signal => \&on_signal,
  input => \&on_input,
  retire => \&on_retire,
);

sub new {
  my ($class, $settings) = @_;
  return bless {
    settings => $settings,
    folder_inode => System::inode_of($settings->{folder}),
    alarm => undef,
    listener => undef,
    relays => undef,
    connection => undef,
    # The worker on the connection speaks this keeper's version.
    greeted => 0,
    worker_seen_at_ms => System::now_ms(),
    lock_checked_at_ms => undef,
    # Of the latest request: its task while that runs, and then its result.
    attempt => '',
    spool_prefix => undef,
    memo => '',
    orphan_ms => undef,
    task => undef,
    result => undef,
    # Of a task that ended with no worker there.
    output => undef,
    announced_start => 0,
    announced_changes => 0,
    announced_enforcement => undef,
    warnings => 0,
    store_has_failed => 0,
    # Once this is set, the keeper kills its task and exits.
    leaving_because => undef,
  }, $class;
}

# Returns the exit code.
sub run {
  my ($self) = @_;
  local $SIG{__WARN__} = sub { $self->log_line(@_) };
  my $succeeded = eval {
    $self->prepare;
    $self->turn until $self->is_finished;
    1;
  };
  if (!$succeeded) {
    warn "the keeper failed: $@";
    $self->{task}->tree->kill_members if $self->{task} && $self->{task}->tree;
  }
  $self->{listener}->remove if $self->{listener};
  $self->{relays}->listener->remove if $self->{relays};
  return $succeeded ? 0 : 1;
}

sub prepare {
  my ($self) = @_;
  System::close_descriptors_above($FIRST_WORKER_DESCRIPTOR);
  # Handlers, since a task would inherit an ignored signal.
  $SIG{$_} = sub { } for qw(PIPE XFSZ CONT);
  $SIG{$_} = sub { $self->leave("the keeper got SIG$_[0]") } for qw(TERM INT HUP);
  # From a worker that cannot connect, and sends SIGTERM to the task's processes by itself.
  $SIG{USR1} = sub { $self->{task}->expect_stop if $self->{task} };

  open my $socket, '+<&=', $FIRST_WORKER_DESCRIPTOR or die "descriptor 3 is not open: $!\n";
  $self->connect_to($socket);
  System::become_subreaper();
  System::prefer_for_oom_kill();
  System::open_tripwire();
  $self->{alarm} = Alarm->new;
  $self->{listener} = Listener->new($self->{settings}{socketFolder}, "$$.sock");
  $self->{relays} = Relays->new($self->{settings}{socketFolder});
  return;
}

sub is_finished {
  my ($self) = @_;
  return 0 if $self->{task} || ($self->{connection} && !$self->{leaving_because});
  $self->{output}->restore if $self->{output};
  # A result that the disk will not take waits here for a worker.
  return $self->store_result || $self->{leaving_because};
}

sub turn {
  my ($self) = @_;
  my ($task, $connection) = @$self{qw(task connection)};
  # An earlier worker's requests are read to their end before the next worker is let in.
  my $listener = $self->{greeted} ? undef : $self->{listener};
  my $relays = $task && $self->{relays};
  my @to_read = map { $_ ? $_->descriptors : () } $task, $connection, $listener, $relays;
  my @to_write = $connection && $connection->is_backed_up ? $connection->descriptors : ();
  push @to_write, $task->descriptors_to_write if $task;
  my $ready = System::wait_for(\@to_read, \@to_write, $self->wait_ms);
  # After a signal, requests may be waiting too. They go first, so that a renewal in time prevents a pause.
  $ready = System::wait_for(\@to_read, [], 0) if $task && !length $ready;
  $self->serve_connection($ready) if $connection;
  $self->advance_task($ready) if $task;
  $relays->advance($ready, $self->{task}) if $relays;
  return if $self->{greeted};
  my $socket = $listener && $listener->accept_if($ready);
  $self->connect_to($socket) if $socket;
  $self->check_lock;
  return;
}

# Until the nearest deadline, for which it sets the alarm.
sub wait_ms {
  my ($self) = @_;
  my ($task, $now_ms) = ($self->{task}, System::now_ms());
  return 0 if $self->{leaving_because} && $task && !$task->is_being_killed;
  my $at_ms = $now_ms + ($self->{greeted} ? $MAX_WAIT_MS : $LOCK_CHECK_MS);
  $at_ms = Deadlines::earliest($at_ms, $task->next_at_ms($now_ms)) if $task;
  $self->{alarm}->ring_by($now_ms, $at_ms);
  return $at_ms > $now_ms ? $at_ms - $now_ms : 0;
}

sub advance_task {
  my ($self, $ready) = @_;
  my $task = $self->{task};
  $task->abandon($self->{leaving_because}) if $self->{leaving_because};
  my $result = $task->advance($ready);
  return $result ? $self->report($result) : $self->announce_progress;
}

sub announce_progress {
  my ($self) = @_;
  my $task = $self->{task};
  if ($task->has_started && !$self->{announced_start}) {
    $self->{announced_start} = 1;
    $self->tell_worker(Protocol::started($task->tree->leader));
  }
  my $deadlines = $task->deadlines;
  my @enforced = ($deadlines->is_paused, $deadlines->earlier_pauses_ms, $task->stopped_for);
  push @enforced, !!$task->is_stopped_by_signal;
  my $timeout_ms = $deadlines->changed_timeout_ms;
  my $has_news = defined $self->{announced_enforcement} || defined $timeout_ms || grep { $_ } @enforced;
  my $line = $has_news ? Protocol::enforced(@enforced, $timeout_ms) : undef;
  if (defined $line && $line ne ($self->{announced_enforcement} // '')) {
    $self->{announced_enforcement} = $line;
    $self->tell_worker($line);
  }
  my $changes = $task->output ? $task->output->changes : 0;
  if ($changes > $self->{announced_changes} && $self->worker_is_reading) {
    $self->{announced_changes} = $changes;
    $self->tell_worker(Protocol::output());
  }
  $self->tell_worker(Protocol::input($_)) for $task->input ? $task->input->demand : ();
  return;
}

sub report {
  my ($self, $result) = @_;
  $self->{output} = $self->{greeted} ? undef : $self->{task}->output;
  @$self{qw(task result)} = (undef, Protocol::result($result));
  return $self->tell_worker($self->{result});
}

# Returns whether no result is left to store.
sub store_result {
  my ($self) = @_;
  return 1 if !defined $self->{result};
  my $path = "$self->{spool_prefix}.end";
  return 1 if System::write_file($path, $self->{result});
  warn "cannot write the result to $path: $!\n" if !$self->{store_has_failed};
  $self->{store_has_failed} = 1;
  return 0;
}

sub leave {
  my ($self, $cause) = @_;
  $self->{leaving_because} //= $cause;
  return;
}

# A worker that holds the lock is following the task, even if it cannot connect.
sub check_lock {
  my ($self) = @_;
  my $now_ms = System::now_ms();
  return if defined $self->{lock_checked_at_ms} && $now_ms - $self->{lock_checked_at_ms} < $LOCK_CHECK_MS;
  $self->{lock_checked_at_ms} = $now_ms;
  my $path = $self->{settings}{folder};
  open my $lock, '<', $path or return $self->leave("cannot open $path: $!");
  return $self->leave("$path was replaced") if System::inode_of($lock) ne $self->{folder_inode};
  $self->restore_files;
  # Where the tree is only a process group, a new worker could not find the task again.
  my $orphan_ms = $System::IS_SUBREAPER ? $self->{orphan_ms} : 0;
  # A task is then bounded by its lease, and a result that cannot be stored by this.
  $orphan_ms //= $self->{settings}{unheardMs} if !$self->{task};
  if (!flock $lock, Fcntl::LOCK_SH | Fcntl::LOCK_NB) {
    $self->{worker_seen_at_ms} = $now_ms;
  } elsif (defined $orphan_ms && $now_ms - $self->{worker_seen_at_ms} >= $orphan_ms) {
    $self->leave("no worker came back within $orphan_ms ms");
  }
  return;
}

# A worker that starts on a folder whose state was deleted can then still take the task over, with its output.
sub restore_files {
  my ($self) = @_;
  my $output = $self->{task} ? $self->{task}->output : $self->{output};
  $output->restore if $output;
  $_->restore for $self->{listener}, $self->{relays}->listener;
  return;
}

sub connect_to {
  my ($self, $socket) = @_;
  $self->{connection} = Connection->new($socket);
  $self->{connection}->send_line(Protocol::hello(@$self{qw(attempt memo)}));
  return;
}

sub disconnect {
  my ($self) = @_;
  $self->{worker_seen_at_ms} = System::now_ms() if $self->{greeted};
  @$self{qw(connection greeted)} = (undef, 0);
  return;
}

sub serve_connection {
  my ($self, $ready) = @_;
  my $frames = $self->{connection}->exchange($ready) or return $self->disconnect;
  for my $frame (@$frames) {
    my $message = eval { Protocol::decode($frame) } or return $self->refuse($@);
    my $kind = $message->{kind};
    return $self->refuse("its first message is not hello") if !$self->{greeted} && $kind ne 'hello';
    if (my $handler = $HANDLERS{$kind}) { $self->$handler($message) }
    else { warn "ignored a message of the unknown kind $kind\n" }
    return if !$self->{connection};
  }
  return;
}

# A message that cannot be followed ends the connection, and never the task.
sub refuse {
  my ($self, $cause) = @_;
  chomp $cause;
  $self->disconnect;
  warn "closed the worker's connection: $cause\n";
  return;
}

sub on_hello {
  my ($self, $message) = @_;
  my ($theirs, $ours) = ($message->{version}, $Protocol::VERSION);
  return $self->refuse("it speaks version $theirs of the protocol, and this keeper version $ours")
    if $theirs ne $ours;
  $self->restore_files;
  @$self{qw(greeted announced_start announced_changes announced_enforcement)} = (1, 0, 0, undef);
  if (my $task = $self->{task}) {
    if ($task->input) { $task->input->ask_again }
    else { $self->tell_worker(Protocol::input(undef)) }
  }
  $self->tell_worker($self->{result}) if defined $self->{result};
  return;
}

sub on_run {
  my ($self, $request) = @_;
  return $self->refuse("it asked to run $request->{attempt} too early") if $self->{task};
  return if $self->{leaving_because};
  @$self{qw(attempt spool_prefix orphan_ms)} = @$request{qw(attempt spoolPrefix orphanMs)};
  $self->{memo} = $request->{memo} // '';
  @$self{qw(result output announced_enforcement)} = ();
  @$self{qw(announced_start announced_changes warnings store_has_failed)} = (0, 0, 0, 0);
  $self->{task} = Task->new($request, $self->{settings});
  my $result = $self->{task}->start;
  return $result ? $self->report($result) : $self->announce_progress;
}

# The task's result may have crossed any of these.
sub on_renew {
  my ($self, $message) = @_;
  $self->{task}->deadlines->renew($message->{leaseEndsAtMs}) if $self->{task};
  return;
}

sub on_stop {
  my ($self, $message) = @_;
  return if !$self->{task};
  my $deadlines = $self->{task}->deadlines;
  $deadlines->stop(@$message{qw(termAtMs killAtMs)});
  $deadlines->warn_of_drain($message->{warnAtMs}, System::now_ms()) if defined $message->{warnAtMs};
  return;
}

sub on_retime {
  my ($self, $message) = @_;
  $self->{task}->deadlines->retime($message->{timeoutMs}, System::now_ms()) if $self->{task};
  return;
}

sub on_signal {
  my ($self, $message) = @_;
  $self->{task}->signal(@$message{qw(id number isWarning to)}) if $self->{task};
  return;
}

sub on_input {
  my ($self, $message) = @_;
  my $input = $self->{task} && $self->{task}->input;
  $input->add(@$message{qw(offset data end)}) if $input;
  return;
}

sub on_retire {
  my ($self) = @_;
  $self->{result} = undef;
  return $self->leave('the keeper was retired');
}

sub tell_worker {
  my ($self, $line) = @_;
  $self->{connection}->send_line($line) if $self->{greeted};
  return;
}

sub worker_is_reading {
  my ($self) = @_;
  return $self->{greeted} && !$self->{connection}->is_backed_up;
}

sub log_line {
  my ($self, $text) = @_;
  return if ++$self->{warnings} > $MAX_WARNINGS_PER_ATTEMPT;
  chomp $text;
  $text = "attempt $self->{attempt}: $text" if length $self->{attempt};
  return $self->tell_worker(Protocol::log_line($text)) if $self->worker_is_reading;
  # The worker that reads this may come much later.
  print STDERR POSIX::strftime('%Y-%m-%dT%H:%M:%SZ', gmtime), " $text\n";
  return;
}

1;
