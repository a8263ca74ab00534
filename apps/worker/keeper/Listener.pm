# The Unix socket on which a restarted worker reaches a keeper.
package Listener;

use strict;
use warnings;
use System;

my $BACKLOG = 4;

# Returns nothing if it cannot listen. A restarted worker then follows the task by its files.
sub new {
  my ($class, $folder, $name) = @_;
  # A socket's address holds 108 bytes at most, so the address is the name alone.
  my $socket = chdir($folder) && listen_on($name);
  warn "cannot listen on $folder/$name: $!\n" if !$socket;
  chdir '/' or die "cannot enter /: $!\n";
  return if !$socket;
  return bless { socket => $socket, path => "$folder/$name" }, $class;
}

sub listen_on {
  my ($name) = @_;
  # A killed keeper may have had the same process id.
  unlink $name or $! == POSIX::ENOENT or return;
  socket my $socket, Socket::AF_UNIX, Socket::SOCK_STREAM, 0 or return;
  System::make_private_and_nonblocking($socket) or return;
  bind $socket, Socket::pack_sockaddr_un($name) or return;
  # Nobody can connect before it listens.
  chmod 0600, $name or return;
  listen $socket, $BACKLOG or return;
  return $socket;
}

sub descriptors {
  my ($self) = @_;
  return fileno $self->{socket};
}

sub accept_if {
  my ($self, $ready) = @_;
  return if !vec $ready, fileno $self->{socket}, 1;
  my $socket;
  return $socket if accept $socket, $self->{socket};
  warn "cannot accept a worker's connection: $!\n";
  return;
}

sub remove {
  my ($self) = @_;
  unlink $self->{path} or $! == POSIX::ENOENT or warn "cannot remove $self->{path}: $!\n";
  return;
}

1;
