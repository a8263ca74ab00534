# Reaps and signals the processes of one attempt. The keeper is a subreaper, so it has a child for as long as it
# has any descendant.
#
# The leader is the process that runs the command, and its exit status is the task's. Helpers are the keeper's own
# children: relays, and the writer of output files. All the others are members, also what a relay runs.
package Tree;

use strict;
use warnings;
use System;

my $MAX_REAPS_PER_TURN = 1000;

sub new {
  my ($class, $leader) = @_;
  # `helpers` has each one's role by its id: `writer`, `exec` or `terminal`.
  return bless { leader => $leader, cpu_us => 0, helpers => {} }, $class;
}

sub leader { return $_[0]{leader} }
sub status { return $_[0]{status} }
sub cpu_ms { return $_[0]{cpu_us} / 1000 }

sub add_helper {
  my ($self, $pid, $role) = @_;
  $self->{helpers}{$pid} = $role;
  return;
}

sub helpers {
  my ($self, @roles) = @_;
  my ($helpers, %is_wanted) = ($self->{helpers}, map { $_ => 1 } @roles);
  return grep { $is_wanted{ $helpers->{$_} } } keys %$helpers;
}

# Parents come before their children.
sub members {
  my ($self) = @_;
  return grep { !$self->{helpers}{$_} } System::descendants();
}

# Without what the relays run.
sub own_members {
  my ($self) = @_;
  return System::descendants(keys %{ $self->{helpers} });
}

# For each relay that runs a command, the processes of that.
sub commands {
  my ($self) = @_;
  my $children_of = System::children_finder();
  return map { [System::with_descendants($children_of, $children_of->($_))] } $self->helpers('exec');
}

# Returns whether any child is left.
sub reap {
  my ($self) = @_;
  for (1 .. $MAX_REAPS_PER_TURN) {
    my ($pid, $status, $cpu_us) = System::reap_child();
    return $pid == 0 if $pid <= 0;
    next if (delete $self->{helpers}{$pid} // '') eq 'writer';
    $self->{cpu_us} += $cpu_us;
    $self->{status} //= $status if $pid == $self->{leader};
  }
  return 1;
}

# Whether the children that are left are more than helpers, which do not keep a task alive.
sub has_life {
  my ($self) = @_;
  my $helpers = $self->{helpers};
  return !defined $self->{status} || !%$helpers || grep { !$helpers->{$_} } System::children();
}

sub terminate {
  my ($self) = @_;
  my @members = $self->members;
  # A relay then passes on no second one from a client that has had it too.
  System::signal_each(TERM => $self->helpers('exec'));
  # Those that are not found have exited in the meantime.
  System::signal_each(TERM => @members ? @members : -$self->{leader});
  return;
}

# A child's id cannot be reused before it is reaped, so this never hits a stranger. Its own children then
# become the keeper's, and go in the next turn.
sub kill_members {
  my ($self, $is_paused) = @_;
  # The kernel continues a stopped process group that loses its parent, so those of a paused task go first.
  System::signal_each(KILL => reverse $self->members) if $is_paused;
  for my $pid (grep { !$self->{helpers}{$_} } System::children()) {
    my $group = getpgrp $pid;
    kill KILL => $pid, $group > 1 && $group != getpgrp() ? -$group : ();
  }
  kill KILL => -$self->{leader} if !$System::IS_SUBREAPER;
  return;
}

# Kills what the relays run, so that they have its end to tell.
sub kill_commands {
  my ($self) = @_;
  my $children_of = System::children_finder();
  System::signal_each(KILL => map { $children_of->($_) } $self->helpers('exec'));
  return;
}

1;
