# A task's terminal. The keeper reads the master, and relays type into it.
package Terminal;

use strict;
use warnings;
use KeyCounts;
use Pty;
use System;

# Returns nothing if it cannot be had, with the cause in $!.
sub create {
  my ($class, $columns, $rows, $uid) = @_;
  my ($master, $slave) = Pty::open_pair($columns, $rows) or return;
  my $key_counts = KeyCounts::create() or return;
  # Only its owner can open it again by its name.
  chown $uid, -1, $slave or return if defined $uid;
  # The slave stays open here, so that the master never reads an end.
  return bless { master => $master, slave => $slave, key_counts => $key_counts, hung_up => {} }, $class;
}

sub descriptor { return fileno $_[0]{master} }
sub relay_handles { return @{ $_[0] }{qw(master key_counts)} }

# In the leader. Returns whether it succeeded.
sub take { return Pty::take($_[0]{slave}) }

# An interactive shell ignores SIGTERM, so a task that is being stopped is hung up as well. But SIGHUP would cut short
# the grace period of a program that saves its work, and a shell passes it on to its jobs. So it goes only to a shell
# that has the foreground, as one has at its prompt. A shell is known by the signals that it ignores.
sub hang_up_shell {
  my ($self) = @_;
  my $group = POSIX::tcgetpgrp($self->descriptor);
  return if $group <= 1 || $self->{hung_up}{$group};
  return if !grep { System::ignores($group, $_) } POSIX::SIGTERM(), POSIX::SIGTSTP();
  $self->{hung_up}{$group} = 1;
  kill HUP => $group;
  return;
}

1;
