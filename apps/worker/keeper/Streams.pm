# A task's descriptors 0, 1 and 2, and the keeper's ends of them: pipes, or a terminal.
package Streams;

use strict;
use warnings;
use Protocol;
use System;

sub new { return bless {}, $_[0] }

sub input { return $_[0]{input} }
sub terminal { return $_[0]{terminal} }

# The descriptors from which its output is read.
sub sources { return $_[0]{sources} }

# Adds the descriptors that the caller must close to `owned`. Returns the step that failed, if any, with the cause
# in $!.
sub create {
  my ($self, $request, $owned) = @_;
  if (defined $request->{pty}) {
    require Terminal;
    $self->{terminal} = Terminal->create(Protocol::items($request->{pty}), $request->{uid}) or return 'terminal';
    $self->{sources} = [$self->{terminal}->descriptor];
    return;
  }
  # The write ends stay open here too, so that a task's exit wakes the keeper once and not three times.
  for (1 .. 2) {
    my @ends = System::open_pipe() or return 'fork';
    push @$owned, @ends;
    push @{ $self->{sources} }, $ends[0];
    push @{ $self->{write_ends} }, $ends[1];
  }
  if ($request->{stdin}) {
    require Input;
    (@$self{qw(input stdin)} = Input->create) or return 'fork';
  }
  return if !defined $request->{uid};
  # Only their owner can open them again as /dev/stdin, /dev/stdout and /dev/stderr.
  my @paths = map { "/dev/fd/$_" } @{ $self->{sources} }, $self->{stdin} ? fileno $self->{stdin} : ();
  chown($request->{uid}, -1, @paths) == @paths or warn "cannot give the task its pipes: $!\n";
  return;
}

# In the leader, once it has a session. Returns the step that failed, if any.
sub take {
  my ($self) = @_;
  return $self->{terminal}->take ? undef : 'terminal' if $self->{terminal};
  return 'fork' if $self->{stdin} && !POSIX::dup2(fileno $self->{stdin}, 0);
  my ($stdout, $stderr) = @{ $self->{write_ends} };
  return POSIX::dup2($stdout, 1) && POSIX::dup2($stderr, 2) ? undef : 'fork';
}

# In the keeper, after the fork. It can then tell when the task has closed its input.
sub hand_over {
  my ($self) = @_;
  delete $self->{stdin};
  return;
}

1;
