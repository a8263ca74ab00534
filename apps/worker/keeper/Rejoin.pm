# Lets a client find its command again after their connection has broken, as when a worker or gcs restarts.
#
# The command's relay listens on an abstract socket. The client's next connection gets a relay like any other, which
# only passes frames to and from that one. Any process can see the socket's name, so the client also shows a secret.
package Rejoin;

use strict;
use warnings;
use Frames;
use System;

my $BACKLOG = 8;

sub address_of {
  my ($name) = @_;
  die "name: expected a short word\n" if ($name // '') !~ /^\w{1,64}\z/a;
  return Socket::pack_sockaddr_un("\0berth-relay-$name");
}

# Returns nothing where there are no abstract sockets.
sub await {
  my ($class, $name, $secret) = @_;
  socket my $socket, Socket::AF_UNIX, Socket::SOCK_STREAM, 0 or return;
  System::make_private_and_nonblocking($socket) && bind($socket, address_of($name)) && listen($socket, $BACKLOG) or return;
  return bless { listener => $socket, secret => $secret // '' }, $class;
}

sub handles {
  my ($self) = @_;
  return $self->{listener}, $self->{caller} ? $self->{caller}->handle : ();
}

# Once the client is back: its socket, the offsets of its output and its input, and the frames that came with those.
sub advance {
  my ($self) = @_;
  if (accept my $socket, $self->{listener}) { $self->{caller} = Frames->new($socket) }
  my $caller = $self->{caller} // return;
  my ($first, @rest) = eval { $caller->receive };
  delete $self->{caller} if $first || $@ || $caller->has_left;
  my (undef, $secret, @offsets) = unpack '(Z*)*', $first ? $first->[1] : '';
  return if @offsets != 2 || $secret ne $self->{secret};
  return $caller, @offsets, @rest;
}

# In the later relay. Returns once either side has left.
sub pass_on {
  my ($near, @arrived) = @_;
  my ($name) = unpack 'Z*', $arrived[0][1];
  socket my $socket, Socket::AF_UNIX, Socket::SOCK_STREAM, 0 or die "cannot make a socket: $!\n";
  my $is_own = connect($socket, address_of($name))
    && (unpack 'i I', getsockopt $socket, Socket::SOL_SOCKET, Socket::SO_PEERCRED())[1] == $>;
  die "the command was hung up while it was out of reach\n" if !$is_own;
  my $far = Frames->new($socket);
  until ($far->has_left) {
    $far->add(@$_) for @arrived;
    $far->flush;
    last if $near->has_left;
    @arrived = $near->exchange([$near->is_full ? () : $socket], [$far->has_unsent ? $socket : ()]);
    $near->add(@$_) for $near->is_full ? () : $far->receive;
  }
  return;
}

1;
