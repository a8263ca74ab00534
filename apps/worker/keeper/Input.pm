# A task's standard input: a pipe that the worker fills by way of the keeper.
#
# The keeper counts what it has taken, and asks for what follows, so a worker's restart loses and repeats nothing.
# It asks once, and again after each answer and each hello.
package Input;

use strict;
use warnings;
use System;

# It asks for more while it holds less than this.
my $LOW_BYTES = 1024 * 1024;
my $PIPE_BYTES = 256 * 1024;

# Returns it and the task's end of the pipe, or nothing with the cause in $!.
sub create {
  my ($class) = @_;
  pipe my $read_end, my $write_end or return;
  System::make_private_and_nonblocking($write_end) or return;
  return (bless({ pipe => $write_end, unsent => '', offset => 0, must_ask => 1 }, $class), $read_end);
}

sub descriptors_to_write { return length $_[0]{unsent} ? fileno $_[0]{pipe} : () }

# Of data that starts too early, only the new part is taken. Of data that starts too late, nothing.
sub add {
  my ($self, $offset, $data, $is_last) = @_;
  $self->{must_ask} = 1;
  my $known_bytes = $self->{offset} - $offset;
  return if !$self->takes_more || $known_bytes < 0 || $known_bytes > length $data;
  $self->{unsent} .= substr $data, $known_bytes;
  @$self{qw(offset has_ended)} = ($offset + length $data, $is_last);
  return;
}

sub takes_more { return $_[0]{pipe} && !$_[0]{has_ended} }

sub advance {
  my ($self) = @_;
  if (length $self->{unsent}) {
    my $count = syswrite $self->{pipe}, $self->{unsent};
    if (defined $count) {
      substr $self->{unsent}, 0, $count, '';
      System::enlarge_pipe(fileno $self->{pipe}, $PIPE_BYTES) if length $self->{unsent} && !$self->{is_enlarged}++;
    } elsif ($! != POSIX::EAGAIN && $! != POSIX::EINTR) {
      # The task has closed it.
      @$self{qw(pipe unsent must_ask)} = (undef, '', 1);
    }
  }
  delete $self->{pipe} if $self->{has_ended} && !length $self->{unsent};
  return;
}

sub ask_again {
  my ($self) = @_;
  $self->{must_ask} = 1;
  return;
}

# If it is time to ask, a list of the offset that it wants, which is undefined when it takes no more.
sub demand {
  my ($self) = @_;
  return if !$self->{must_ask} || ($self->takes_more && length $self->{unsent} >= $LOW_BYTES);
  $self->{must_ask} = 0;
  return $self->takes_more ? $self->{offset} : undef;
}

1;
