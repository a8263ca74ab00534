# When a task is paused, stopped and killed. Times are those of System::now_ms, and none is read here.
#
# A task is paused from the end of its lease, even if the keeper learns that later, as it does after a suspend.
# That time does not count against the timeout. It does count against a kill deadline.
package Deadlines;

use strict;
use warnings;

my $NEVER = 9**9**9;

sub new {
  my ($class, $request, $started_at_ms, $unheard_ms) = @_;
  return bless {
    grace_ms => $request->{graceMs} // 0,
    unheard_ms => $unheard_ms,
    lease_ends_at_ms => $request->{leaseEndsAtMs} // $NEVER,
    timeout_at_ms => $started_at_ms + ($request->{timeoutMs} // $NEVER),
    term_at_ms => $NEVER,
    kill_at_ms => $NEVER,
    paused_at_ms => undef,
    # Of the pauses that are over.
    paused_ms => 0,
    # TIMEOUT or STOPPED, once SIGTERM is due.
    stopped_for => undef,
  }, $class;
}

sub stopped_for { return $_[0]{stopped_for} }
sub is_paused { return defined $_[0]{paused_at_ms} }
sub earlier_pauses_ms { return $_[0]{paused_ms} }

sub paused_ms {
  my ($self, $now_ms) = @_;
  return $self->{paused_ms} + $now_ms - ($self->{paused_at_ms} // $now_ms);
}

sub renew {
  my ($self, $ends_at_ms) = @_;
  $self->{lease_ends_at_ms} = $ends_at_ms if $ends_at_ms > $self->{lease_ends_at_ms};
  return;
}

sub stop {
  my ($self, $term_at_ms, $kill_at_ms) = @_;
  $self->{kill_at_ms} = earliest($self->{kill_at_ms}, $kill_at_ms);
  $self->{term_at_ms} = earliest($self->{term_at_ms}, $term_at_ms, $kill_at_ms);
  return;
}

sub advance {
  my ($self, $now_ms) = @_;
  if ($now_ms >= $self->{lease_ends_at_ms}) {
    $self->{paused_at_ms} //= $self->{lease_ends_at_ms};
  } elsif ($self->is_paused && !$self->must_kill($now_ms)) {
    my $paused_ms = $now_ms - $self->{paused_at_ms};
    $self->{$_} += $paused_ms for qw(paused_ms timeout_at_ms);
    $self->{paused_at_ms} = undef;
  }
  my $timeout_at_ms = $self->{timeout_at_ms};
  if ($timeout_at_ms <= ($self->{paused_at_ms} // $now_ms)) {
    $self->{stopped_for} //= 'TIMEOUT' if $timeout_at_ms <= $self->{term_at_ms};
    $self->stop($timeout_at_ms, $timeout_at_ms + $self->{grace_ms});
    $self->{timeout_at_ms} = $NEVER;
  }
  $self->{stopped_for} //= 'STOPPED' if $now_ms >= $self->{term_at_ms};
  return;
}

sub must_kill {
  my ($self, $now_ms) = @_;
  return $now_ms >= $self->{kill_at_ms};
}

sub is_unheard {
  my ($self, $now_ms) = @_;
  return $now_ms >= $self->{lease_ends_at_ms} + $self->{unheard_ms};
}

# When `advance` has something to do next.
sub next_at_ms {
  my ($self) = @_;
  my @next = ($self->{kill_at_ms}, $self->{lease_ends_at_ms} + ($self->is_paused ? $self->{unheard_ms} : 0));
  push @next, $self->{term_at_ms} if !$self->{stopped_for};
  push @next, $self->{timeout_at_ms} if !$self->is_paused;
  return earliest(@next);
}

sub earliest {
  my ($earliest, @others) = @_;
  $_ < $earliest and $earliest = $_ for @others;
  return $earliest;
}

1;
