# Keeps all of a task's processes from running, for as long as its lease is lapsed.
#
# A cgroup is frozen, which its processes can neither see nor undo. Without one, each process gets SIGSTOP.
# A shell with job control takes a child that stops for a suspended job, and goes on without it. So parents are
# stopped before their children and continued after them, and never see one stopped. A process that the task
# had stopped by itself is left so.
package Pause;

use strict;
use warnings;
use System;

# How long one pass waits for parents to stop, in all.
my $SETTLE_MS = 300;
my $NEXT_PASS_MS = 1;
my $HOLD_MS = 100;

# `spared` are children of the keeper that signals leave running.
sub new {
  my ($class, $cgroup, $leader, @spared) = @_;
  my $freezer = defined $cgroup && -e "$cgroup/cgroup.freeze" ? "$cgroup/cgroup.freeze" : undef;
  my %spared = map { $_ => 1 } @spared;
  # `members` tells of each process whether the keeper stopped it.
  return bless { freezer => $freezer, leader => $leader, spared => \%spared, members => {}, is_whole => 0 }, $class;
}

sub is_whole { return $_[0]{is_whole} }

# Until `hold` is to be called again.
sub wait_ms { return $_[0]{is_whole} ? $HOLD_MS : $NEXT_PASS_MS }

sub hold {
  my ($self) = @_;
  if ($self->{freezer}) {
    return $self->{is_whole} = 1 if System::write_file($self->{freezer}, 1);
    warn "cannot write $self->{freezer}, so the task is paused by signals: $!\n";
    $self->thaw;
    @$self{qw(freezer is_whole)} = (undef, 0);
  }
  if (!$System::HAS_PROC) {
    kill STOP => -$self->{leader};
    return $self->{is_whole} = 1;
  }
  # Only a process that runs can make another.
  return if $self->{is_whole} && !grep { is_running($_) } keys %{ $self->{members} };
  $self->{is_whole} = !$self->stop_tree;
  return;
}

sub release {
  my ($self) = @_;
  return $self->thaw if $self->{freezer};
  return kill CONT => -$self->{leader} if !$System::HAS_PROC;
  System::signal_each(CONT => grep { $self->{members}{$_} } reverse System::descendants());
  return;
}

sub thaw {
  my ($self) = @_;
  System::write_file($self->{freezer}, 0) or warn "cannot thaw the task through $self->{freezer}: $!\n";
  return;
}

# One generation after another. Returns whether any process was new or running, and so may have made another.
sub stop_tree {
  my ($self) = @_;
  my ($before, $members, $changed) = ($self->{members}, {}, 0);
  my $children_of = System::children_finder();
  my $give_up_at_ms = System::now_ms() + $SETTLE_MS;
  my @generation = grep { !$self->{spared}{$_} } $children_of->($$);
  while (@generation) {
    for my $pid (@generation) {
      my $was_stopped = System::state_of($pid) eq 'T';
      $changed = 1 if !exists $before->{$pid} || is_running($pid);
      $members->{$pid} = $before->{$pid} || !$was_stopped;
      kill STOP => $pid if !$was_stopped;
    }
    System::wait_for([], [], 1) while System::now_ms() < $give_up_at_ms && grep { is_running($_) } @generation;
    @generation = grep { !exists $members->{$_} } map { $children_of->($_) } @generation;
  }
  $self->{members} = $members;
  return $changed;
}

# One that waits in the kernel with SIGSTOP pending, as the parent of a vfork does, stops before it runs again.
sub is_running {
  my ($pid) = @_;
  my $state = System::state_of($pid);
  return $state eq 'R' || $state eq 'S' || ($state eq 'D' && !System::has_stop_pending($pid));
}

1;
