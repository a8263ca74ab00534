# A Unix socket on which a worker reaches a keeper.
package Listener;

use strict;
use warnings;
use System;

my $BACKLOG = 128;

sub new {
  my ($class, $folder, $name) = @_;
  my $self = bless { folder => $folder, name => $name, path => "$folder/$name" }, $class;
  $self->restore or warn "cannot listen on $self->{path}: $!\n";
  return $self;
}

# Listens anew if the socket was never made, or was deleted or replaced. Returns whether it listens.
sub restore {
  my ($self) = @_;
  return 1 if $self->{socket} && System::inode_of($self->{path}) eq $self->{inode};
  # A socket's address holds 108 bytes at most, so the address is the name alone.
  $self->{socket} = chdir($self->{folder}) && listen_on($self->{name});
  local $!;
  chdir '/' or die "cannot enter /: $!\n";
  $self->{inode} = System::inode_of($self->{path});
  return !!$self->{socket};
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
  return $self->{socket} ? fileno $self->{socket} : ();
}

sub accept_if {
  my ($self, $ready) = @_;
  return if !$self->{socket} || !vec $ready, fileno $self->{socket}, 1;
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
