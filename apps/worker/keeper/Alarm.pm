# Timers in the kernel that send the keeper SIGCONT.
#
# A timeout of select would not do: it does not count through suspend, and does not wake a keeper that its task
# has stopped. SIGSTOP discards a SIGCONT that is still pending, and that timer then never fires again, so there
# are several, one shortly after the other.
package Alarm;

use strict;
use warnings;
use System;

my $TIMERS = 3;
my $STAGGER_MS = 150;
my $REPEAT_MS = 1000;

sub new {
  my ($class) = @_;
  my $self = bless { timers => [map { System::create_timer(POSIX::SIGCONT) // () } 1 .. $TIMERS] }, $class;
  warn "cannot make a timer, so a stopped keeper stays stopped: $!\n"
    if $System::IS_SUBREAPER && !@{ $self->{timers} };
  return $self;
}

# Rings no later than this, and then once a second.
sub ring_by {
  my ($self, $now_ms, $at_ms) = @_;
  my $set_for_ms = $self->{set_for_ms};
  return if defined $set_for_ms && $set_for_ms > $now_ms && $set_for_ms <= $at_ms;
  $self->{set_for_ms} = $at_ms;
  my $timers = $self->{timers};
  System::set_timer($timers->[$_], $at_ms + $_ * $STAGGER_MS, $REPEAT_MS) for 0 .. $#$timers;
  return;
}

1;
