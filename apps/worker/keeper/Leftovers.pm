# The time that is given to what a task's leader left running, such as a `tee` with lines still to pass on.
#
# It does not run while the keeper itself holds them up, by a pause or by not reading their output.
package Leftovers;

use strict;
use warnings;
use System;

my $GRACE_MS = 2000;
my $LOOK_MS = 100;

sub new {
  my ($class, $now_ms) = @_;
  return bless { left_ms => $GRACE_MS, counted_at_ms => $now_ms, look_at_ms => $now_ms }, $class;
}

sub next_at_ms { return $_[0]{look_at_ms} }

# `is_held_up` holds until the next call.
sub have_had_their_time {
  my ($self, $tree, $now_ms, $is_held_up) = @_;
  $self->{left_ms} -= $now_ms - $self->{counted_at_ms} if !$self->{is_held_up};
  @$self{qw(counted_at_ms is_held_up)} = ($now_ms, $is_held_up);
  return 1 if $self->{left_ms} <= 0;
  return 0 if $now_ms < $self->{look_at_ms};
  $self->{look_at_ms} = $now_ms + $LOOK_MS;
  my @members = $tree->members;
  return @members && !grep { !is_daemon($_, $tree->leader) } @members;
}

# One that has left the task's session and its standard streams has nothing of the task's to finish.
sub is_daemon {
  my ($pid, $leader) = @_;
  return 0 if (System::session_of($pid) // $leader) == $leader;
  return !grep { (readlink("/proc/$pid/fd/$_") // '') ne '/dev/null' } 0 .. 2;
}

1;
