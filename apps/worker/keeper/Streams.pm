# A task's descriptors 0, 1 and 2, and the keeper's ends of them: pipes, or a terminal.
package Streams;

use strict;
use warnings;
use Input;
use Protocol;
use System;
use Terminal;

sub new { return bless { owned => [] }, $_[0] }

sub input { return $_[0]{input} }
sub terminal { return $_[0]{terminal} }

# The descriptors from which its output is read.
sub sources { return $_[0]{sources} }

# Returns the step that failed, if any, with the cause in $!.
sub create {
  my ($self, $request) = @_;
  if (defined $request->{pty}) {
    $self->{terminal} = Terminal->create(Protocol::items($request->{pty}), $request->{uid}) or return 'terminal';
    $self->{sources} = [$self->{terminal}->descriptor];
    return;
  }
  # The write ends stay open here too, so that a task's exit wakes the keeper once and not three times.
  my $owned = $self->{owned};
  for (1 .. 2) {
    my @ends = System::open_pipe() or return 'fork';
    push @$owned, @ends;
  }
  $self->{sources} = [@$owned[0, 2]];
  if ($request->{stdin}) {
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
  return POSIX::dup2($self->{owned}[1], 1) && POSIX::dup2($self->{owned}[3], 2) ? undef : 'fork';
}

# In the keeper, after the fork. It can then tell when the task has closed its input.
sub hand_over {
  my ($self) = @_;
  delete $self->{stdin};
  return;
}

sub release {
  my ($self) = @_;
  System::close_descriptors(@{ $self->{owned} });
  return;
}

1;
