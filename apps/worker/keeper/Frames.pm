# A relay's socket, which carries frames each way. libs/client/node/frames.ts has the other half, and the list.
#
# A frame is one letter, the length of its body in four bytes, big-endian, and the body. What is sent can also be kept
# until the client acknowledges it, and is then sent again on a socket that takes this one's place.
package Frames;

use strict;
use warnings;
use System;

my $HEADER_BYTES = 5;
my $MAX_BODY_BYTES = 1024 * 1024;
my $READ_BYTES = 256 * 1024;
my $FULL_BYTES = 256 * 1024;
my $MAX_KEPT_BYTES = 4 * 1024 * 1024;
my $SHUT_WR = 1;

sub new {
  my ($class, $socket) = @_;
  System::make_private_and_nonblocking($socket) or die "cannot set up the socket: $!\n";
  return bless { socket => $socket, received => '', unsent => '' }, $class;
}

sub would_block { return $! == POSIX::EAGAIN || $! == POSIX::EINTR }

sub has_left { return $_[0]{has_left} }
sub handle { return $_[0]{socket} }
sub has_unsent { return length $_[0]{unsent} }
sub is_full { return length $_[0]{unsent} >= $FULL_BYTES || length($_[0]{kept} // '') >= $MAX_KEPT_BYTES }

# Before the first frame is added.
sub keep_sent {
  my ($self) = @_;
  @$self{qw(kept acknowledged)} = ('', 0);
  return;
}

# The client has all before this offset.
sub acknowledge {
  my ($self, $offset) = @_;
  my $count = $offset - $self->{acknowledged};
  die "offset: is outside what is kept\n" if $count < 0 || $count > length $self->{kept};
  substr $self->{kept}, 0, $count, '';
  $self->{acknowledged} = $offset;
  return;
}

sub move_to {
  my ($self, $other, $offset) = @_;
  $self->acknowledge($offset);
  @$self{qw(socket received unsent has_left)} = (@$other{qw(socket received)}, $self->{kept}, 0);
  return;
}

sub add {
  my ($self, $kind, $body) = @_;
  my $frame = pack 'a N/a', $kind, $body;
  $self->{unsent} .= $frame;
  $self->{kept} .= $frame if defined $self->{kept};
  return;
}

# Sends what the socket takes, and waits for it, for one of the handles, for a signal, or for the time if one is
# given. Returns the frames that have arrived, each as [kind, body].
sub exchange {
  my ($self, $to_read, $to_write, $wait_s) = @_;
  my ($readable, $writable) = ('', '');
  my @own = $self->has_left ? () : $self->{socket};
  vec($readable, fileno $_, 1) = 1 for @own, @$to_read;
  vec($writable, fileno $_, 1) = 1 for $self->has_unsent ? @own : (), @$to_write;
  select($readable, $writable, undef, $wait_s) >= 0 || $! == POSIX::EINTR or die "cannot wait: $!\n";
  return if !@own;
  $self->flush;
  return $self->receive;
}

sub flush {
  my ($self) = @_;
  return if !length $self->{unsent};
  my $count = syswrite $self->{socket}, $self->{unsent};
  if (defined $count) { substr $self->{unsent}, 0, $count, '' }
  elsif (!would_block()) { $self->{has_left} = 1 }
  return;
}

sub receive {
  my ($self) = @_;
  my $received = \$self->{received};
  my $count = sysread $self->{socket}, $$received, $READ_BYTES, length $$received;
  $self->{has_left} = 1 if defined $count ? $count == 0 : !would_block();
  my @frames;
  while (length $$received >= $HEADER_BYTES) {
    my $length = unpack 'x N', $$received;
    die "a frame of $length bytes is over the limit of $MAX_BODY_BYTES\n" if $length > $MAX_BODY_BYTES;
    last if length $$received < $HEADER_BYTES + $length;
    push @frames, [unpack 'a N/a', substr $$received, 0, $HEADER_BYTES + $length, ''];
  }
  return @frames;
}

# Sends the rest, and then waits for the client to leave. Were the socket closed while input is on its way, the
# worker would get an error in place of the last frames.
sub finish {
  my ($self) = @_;
  $self->exchange([], []) while length $self->{unsent} && !$self->has_left;
  shutdown $self->{socket}, $SHUT_WR;
  $self->exchange([], []) while !$self->has_left;
  return;
}

1;
