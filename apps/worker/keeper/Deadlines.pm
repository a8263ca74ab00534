# When a task is paused, warned, stopped and killed. Times are those of System::now_ms, and none is read here.
#
# A task is paused from the end of its lease, even if the keeper learns that later, as it does after a suspend.
# That time does not count against the timeout. It does count against a kill deadline.
#
# A task that asks for it is warned of its timeout, and of its worker's own drain. The cluster warns it of other
# drains, and also of that one if it can be reached, so only the first of those two warnings is given.
package Deadlines;

use strict;
use warnings;

my $NEVER = 9**9**9;

sub new {
  my ($class, $request, $started_at_ms, $unheard_ms) = @_;
  my $timeout_ms = $request->{timeoutMs} // $NEVER;
  return bless {
    grace_ms => $request->{graceMs} // 0,
    unheard_ms => $unheard_ms,
    lease_ends_at_ms => $request->{leaseEndsAtMs} // $NEVER,
    started_at_ms => $started_at_ms,
    timeout_ms => $timeout_ms,
    timeout_at_ms => $started_at_ms + $timeout_ms,
    has_timed_out => 0,
    is_retimed => 0,
    # The timeout was lowered to less than the task had run, which leaves no time for a warning.
    is_overdue => 0,
    warning_ms => $request->{warningMs},
    warned_of_timeout => 0,
    drain_warning_at_ms => $NEVER,
    warned_of_drain => 0,
    warned_by_cluster_at_ms => -$NEVER,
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

# Counted from the start, and 0 lifts it. One that is over already is due as soon as the task runs, with the whole
# grace period. Nothing takes back a SIGTERM.
sub retime {
  my ($self, $timeout_ms, $now_ms) = @_;
  $timeout_ms ||= $NEVER;
  return if $self->{has_timed_out} || $timeout_ms == $self->{timeout_ms};
  my $is_raised = $timeout_ms > $self->{timeout_ms};
  my $reached_ms = $self->{paused_at_ms} // $now_ms;
  my $at_ms = $self->{started_at_ms} + $self->{paused_ms} + $timeout_ms;
  @$self{qw(timeout_ms is_retimed)} = ($timeout_ms, 1);
  $self->{timeout_at_ms} = $at_ms > $reached_ms ? $at_ms : $reached_ms + 1;
  $self->{is_overdue} = $at_ms <= $reached_ms;
  $self->{warned_of_timeout} = 0 if $is_raised && $self->timeout_warning_at_ms > $reached_ms;
  return;
}

# The timeout in force, or 0 for none, if that is not the request's.
sub changed_timeout_ms {
  my ($self) = @_;
  return !$self->{is_retimed} ? undef : $self->{timeout_ms} == $NEVER ? 0 : $self->{timeout_ms};
}

# A warning that is as long as the timeout would come before the program has set its handler, so it comes halfway.
sub timeout_warning_at_ms {
  my ($self) = @_;
  my ($warning_ms, $timeout_ms) = @$self{qw(warning_ms timeout_ms)};
  return $NEVER if !defined $warning_ms || $self->{is_overdue};
  return $self->{timeout_at_ms} - ($warning_ms < $timeout_ms ? $warning_ms : $timeout_ms / 2);
}

sub warn_of_drain {
  my ($self, $at_ms, $now_ms) = @_;
  return if !defined $self->{warning_ms};
  $self->{drain_warning_at_ms} = earliest($self->{drain_warning_at_ms}, $at_ms);
  $self->{warned_of_drain} = 1 if $now_ms - $self->{warned_by_cluster_at_ms} <= $self->{warning_ms};
  return;
}

# Returns whether a warning from the cluster is to be given.
sub admits_warning {
  my ($self, $now_ms) = @_;
  return 0 if $self->{warned_of_drain};
  $self->{warned_by_cluster_at_ms} = $now_ms;
  $self->{warned_of_drain} = $self->{drain_warning_at_ms} < $NEVER;
  return 1;
}

# When each warning that is still to come is due, by the field that records it.
sub coming_warnings {
  my ($self) = @_;
  return if !defined $self->{warning_ms} || $self->{stopped_for} || $self->is_paused;
  return (
    $self->{warned_of_timeout} ? () : (warned_of_timeout => $self->timeout_warning_at_ms),
    $self->{warned_of_drain} ? () : (warned_of_drain => $self->{drain_warning_at_ms}),
  );
}

# Returns whether the task is to be warned now. After `advance`.
sub take_warning {
  my ($self, $now_ms) = @_;
  my %at_ms = $self->coming_warnings;
  my @due = grep { $now_ms >= $at_ms{$_} } keys %at_ms;
  $self->{$_} = 1 for @due;
  return scalar @due;
}

# TIMEOUT or STOPPED, once it has been warned of that.
sub warned_of {
  my ($self) = @_;
  return $self->{warned_of_timeout} ? 'TIMEOUT' : $self->{warned_of_drain} ? 'STOPPED' : undef;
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
    @$self{qw(timeout_at_ms has_timed_out)} = ($NEVER, 1);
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
  my %warnings = $self->coming_warnings;
  return earliest(@next, values %warnings);
}

sub earliest {
  my ($earliest, @others) = @_;
  $_ < $earliest and $earliest = $_ for @others;
  return $earliest;
}

1;
