# A command that a relay runs beside the task, in a session of its own, on pipes or on a new terminal.
package Command;

use strict;
use warnings;
use Child;
use Frames;
use Pty;
use System;

my $READ_BYTES = 64 * 1024;
# Of a terminal once its command has exited, as what it left running may print for ever. A terminal holds 68 KiB.
my $MAX_FINAL_BYTES = 128 * 1024;
my $CLEANUP_MS = 5000;
my $FAILURE_BYTES = 64;

# Without columns it runs on pipes. Returns the command, or else nothing, the step that failed and its errno.
sub start {
  my ($class, $words, $columns, $rows) = @_;
  my $self = bless {}, $class;
  my @ends = $columns ? $self->open_terminal($columns, $rows) : $self->open_pipes;
  return (undef, $columns ? 'terminal' : 'fork', $! + 0) if !@ends;
  pipe my $failure, my $failure_end or return (undef, 'fork', $! + 0);
  $self->{pid} = fork // return (undef, 'fork', $! + 0);
  if ($self->{pid} == 0) {
    my $step = become_command($words, @ends);
    syswrite $failure_end, "$step " . ($! + 0);
    POSIX::_exit(127);
  }
  close $_ for $failure_end, @ends;
  # exec closes the pipe.
  my $text = '';
  1 while !defined sysread($failure, $text, $FAILURE_BYTES) && $! == POSIX::EINTR;
  return $self if !length $text;
  waitpid $self->{pid}, 0;
  return (undef, split ' ', $text);
}

sub open_terminal {
  my ($self, $columns, $rows) = @_;
  my ($master, $slave) = Pty::open_pair($columns, $rows) or return;
  @$self{qw(master input outputs)} = ($master, $master, { 1 => $master });
  return $slave;
}

sub open_pipes {
  my ($self) = @_;
  pipe my $stdin, $self->{input} or return;
  pipe $self->{outputs}{1}, my $stdout or return;
  pipe $self->{outputs}{2}, my $stderr or return;
  System::make_private_and_nonblocking($_) or return for $self->{input}, $self->outputs;
  return ($stdin, $stdout, $stderr);
}

# In the child. Returns only if it fails: the step, with the cause in $!.
sub become_command {
  my ($words, @ends) = @_;
  POSIX::setsid() > 0 or return 'fork';
  if (@ends == 1) { Pty::take(@ends) or return 'terminal' }
  else { POSIX::dup2(fileno $ends[$_], $_) or return 'fork' for 0 .. 2 }
  return Child::run_program($words);
}

sub master { return $_[0]{master} }
sub input { return $_[0]{input} }
sub outputs { return values %{ $_[0]{outputs} } }

sub close_input {
  my ($self) = @_;
  delete $self->{input};
  return;
}

# Adds a frame for each stream that has something, or without `$frames` drops it. Returns how many bytes that was.
sub read_output {
  my ($self, $frames) = @_;
  my $total = 0;
  for my $stream (sort keys %{ $self->{outputs} }) {
    my $count = sysread($self->{outputs}{$stream}, my ($data), $READ_BYTES);
    next if !defined $count && Frames::would_block();
    # A terminal's end is the error EIO.
    if (!$count) { delete $self->{outputs}{$stream} }
    elsif ($frames) { $frames->add($stream, $data) }
    $total += $count // 0;
  }
  return $total;
}

# Returns its wait status once it has exited and all its output is in frames. As with ssh, pipes are read until
# nothing holds them open, and a terminal only until the command exits.
sub status {
  my ($self, $frames) = @_;
  # Until it is reaped its id cannot be reused, so `signal` never hits a stranger.
  return if !$self->{master} && $self->outputs;
  return if waitpid($self->{pid}, POSIX::WNOHANG) != $self->{pid};
  my $status = $?;
  $self->{has_exited} = 1;
  for (my $total = 0; $total < $MAX_FINAL_BYTES;) {
    $total += $self->read_output($frames) || last;
  }
  return $status;
}

sub signal {
  my ($self, $name) = @_;
  kill $name, -$self->{pid} if !$self->{has_exited};
  return;
}

# Its pipes are emptied for a while, or else the first word of its cleanup would kill it with SIGPIPE.
sub hang_up {
  my ($self) = @_;
  # Closing a terminal has the kernel send both, and a second SIGHUP would kill a shell during its cleanup.
  $self->signal($_) for $self->{master} ? () : qw(HUP CONT);
  $self->close_input;
  my $until_ms = System::now_ms() + $CLEANUP_MS;
  while (!$self->{master} && $self->outputs && (my $left_ms = $until_ms - System::now_ms()) > 0) {
    System::wait_for([map { fileno $_ } $self->outputs], [], $left_ms);
    $self->read_output;
  }
  delete @$self{qw(master outputs)};
  return;
}

1;
