# A socket to a worker, which carries frames in and lines out, and never blocks.
package Connection;

use strict;
use warnings;
use System;

my $LENGTH_BYTES = 4;
my $READ_BYTES = 65536;

sub new {
  my ($class, $socket) = @_;
  System::make_private_and_nonblocking($socket) or die "cannot set up the worker's socket: $!\n";
  return bless { socket => $socket, received => '', unsent => '' }, $class;
}

sub handle { return $_[0]{socket} }

sub descriptors {
  my ($self) = @_;
  return fileno $self->{socket};
}

sub is_backed_up {
  my ($self) = @_;
  return length $self->{unsent} > 0;
}

sub send_line {
  my ($self, $line) = @_;
  $self->{unsent} .= "$line\n";
  return $self->write_some;
}

# Writes and reads what it can. Returns the frames that are now whole, or nothing once the worker has gone.
sub exchange {
  my ($self, $ready) = @_;
  $self->write_some if length $self->{unsent};
  return [] if !vec $ready, fileno $self->{socket}, 1;
  my $count = sysread $self->{socket}, $self->{received}, $READ_BYTES, length $self->{received};
  return [] if !defined $count && must_retry();
  return if !$count;
  my @frames;
  while (length $self->{received} >= $LENGTH_BYTES) {
    my $end = $LENGTH_BYTES + unpack 'N', $self->{received};
    last if length $self->{received} < $end;
    push @frames, unpack 'N/a', $self->{received};
    $self->{received} = substr $self->{received}, $end;
  }
  return \@frames;
}

sub write_some {
  my ($self) = @_;
  my $count = syswrite $self->{socket}, $self->{unsent};
  if (defined $count) {
    $self->{unsent} = substr $self->{unsent}, $count;
  } elsif (!must_retry()) {
    # The worker has gone. Reading finds that out too, after the requests that it had sent.
    $self->{unsent} = '';
  }
  return;
}

sub must_retry { return $! == POSIX::EAGAIN || $! == POSIX::EINTR }

1;
