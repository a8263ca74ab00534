# Reads what a task prints, and hands it to the spool and to the task's own output files.
#
# Reads are gathered into pieces, each of which becomes one record. A full piece is stored at once. The others are
# stored, and the worker is woken, at most once in $FLUSH_MS, though at once after a quiet time.
#
# While the spool or the files can take no more, nothing is read, and so the task blocks. On a full disk that lasts
# only while the worker can still free room. After that, what does not fit is counted and dropped.
package Output;

use strict;
use warnings;
use Spool;
use System;

my $FLUSH_MS = 50;
# Too short to be felt at a keyboard. Without it, a flood would be cut into the few bytes of each read.
my $TERMINAL_FLUSH_MS = 2;
my $BLOCKED_POLL_MS = 50;
my $RESTORE_MS = 1000;
my $MAX_ORDERED_PIECES = 16;
# A read of this much shows that a pipe of the usual size was nearly full.
my $BUSY_PIPE_BYTES = 32 * 1024;
# More than a terminal holds.
my $LEAST_FINAL_BYTES = 128 * 1024;

# `sources` are the descriptors of standard output and, unless that is a terminal, of standard error.
sub new {
  my ($class, $sources, $files, $request, $settings) = @_;
  return bless {
    sources => [map { { stream => $_ + 1, descriptor => $sources->[$_], offset => 0 } } 0 .. $#$sources],
    files => $files,
    spool => Spool->new($request->{spoolPrefix}, $settings),
    chunk_bytes => $settings->{chunkBytes},
    flush_ms => defined $request->{pty} ? $TERMINAL_FLUSH_MS : $FLUSH_MS,
    pieces => [],
    flush_at_ms => 0,
    flushed_changes => 0,
    written_bytes => 0,
    unstored_bytes => 0,
  }, $class;
}

# Rises when the worker is to be woken.
sub changes { return $_[0]{flushed_changes} }
sub restore { return $_[0]{spool}->restore }

sub is_blocked {
  my ($self) = @_;
  return $self->{waits_for_worker} || ($self->{files} && $self->{files}->is_backed_up);
}

sub descriptors {
  my ($self) = @_;
  my @sources = $self->is_blocked ? () : map { $_->{descriptor} } @{ $self->{sources} };
  return (@sources, $self->{files} ? $self->{files}->descriptors : ());
}

sub descriptors_to_write { return $_[0]{files} ? $_[0]{files}->descriptors_to_write : () }

sub next_at_ms {
  my ($self, $now_ms) = @_;
  return $now_ms + $BLOCKED_POLL_MS if $self->{waits_for_worker};
  return $self->has_news ? $self->{flush_at_ms} : ();
}

sub has_news {
  my ($self) = @_;
  return @{ $self->{pieces} } || $self->{spool}->changes > $self->{flushed_changes};
}

sub advance {
  my ($self, $ready, $now_ms) = @_;
  $self->read_from($_) for grep { vec $ready, $_->{descriptor}, 1 } @{ $self->{sources} };
  $self->{files}->advance($ready) if $self->{files};
  my ($spool, $pieces) = @$self{qw(spool pieces)};
  my $is_due = $now_ms >= $self->{flush_at_ms} && $self->has_news;
  my $count = @$pieces;
  $count-- while !$is_due && $count && length $pieces->[$count - 1]{data} < $self->{chunk_bytes};
  $self->store($count) if $count;
  @$self{qw(flush_at_ms flushed_changes)} = ($now_ms + $self->{flush_ms}, $spool->changes) if $is_due;
  $self->{waits_for_worker} = $self->{waits_for_room} || $spool->is_backed_up;
  $self->restore_now_and_then($now_ms) if $self->{waits_for_worker};
  return;
}

# The worker cannot release what it cannot find.
sub restore_now_and_then {
  my ($self, $now_ms) = @_;
  return if $now_ms < ($self->{restore_at_ms} // 0);
  $self->{restore_at_ms} = $now_ms + $RESTORE_MS;
  return $self->restore;
}

# Returns how many bytes it has read.
sub read_from {
  my ($self, $source) = @_;
  my $count = POSIX::read($source->{descriptor}, my $data, $self->{chunk_bytes});
  if (!defined $count) {
    # Ctrl-C empties a terminal, also between the wait and the read.
    return 0 if $! == POSIX::EAGAIN || $! == POSIX::EINTR;
    die "cannot read the task's output: $!\n";
  }
  return 0 if $count == 0;
  # Only now, since the kernel limits how much all of a user's pipes may hold.
  System::enlarge_pipe($source->{descriptor}, $self->{chunk_bytes})
    if $count >= $BUSY_PIPE_BYTES && !$source->{is_enlarged}++;
  $self->{written_bytes} += $count;
  $self->{files}->add($source->{stream}, $data) if $self->{files};
  $self->gather($source, $data);
  $source->{offset} += $count;
  return $count;
}

# Small writes share a record. Streams that alternate fast are ordered only roughly, as two pipes are anyway.
sub gather {
  my ($self, $source, $data) = @_;
  my ($pieces, $stream, $taken) = ($self->{pieces}, $source->{stream}, 0);
  my @open = @$pieces >= $MAX_ORDERED_PIECES ? reverse @$pieces : $pieces->[-1] // ();
  if (my ($last) = grep { $_->{stream} == $stream } @open) {
    $taken = $self->{chunk_bytes} - length $last->{data};
    $last->{data} .= substr $data, 0, $taken;
    return if $taken >= length $data;
  }
  my $offset = $source->{offset} + $taken;
  push @$pieces, { stream => $stream, offset => $offset, at_ms => System::wall_ms(), data => substr $data, $taken };
  return;
}

# Stores the first so many pieces, unless the disk is full and will not stay so.
sub store {
  my ($self, $count) = @_;
  my ($spool, $pieces) = @$self{qw(spool pieces)};
  my $refusals = 0;
  while ($count > 0) {
    my $piece = $pieces->[0];
    my $stored_bytes = $spool->store($piece);
    if ($stored_bytes < length $piece->{data}) {
      substr $piece->{data}, 0, $stored_bytes, '';
      $piece->{offset} += $stored_bytes;
      return $self->{waits_for_room} = 1 if $spool->can_free_room;
      # Room may have been freed between the refusal and the look.
      $refusals = $stored_bytes ? 0 : $refusals + 1;
      next if $refusals < 2;
      $self->{unstored_bytes} += length $piece->{data};
    }
    shift @$pieces;
    $count--;
  }
  return $self->{waits_for_room} = 0;
}

# For when the task's processes are gone: takes all that they left in the pipes, whatever the backlog.
sub drain {
  my ($self) = @_;
  for my $source (@{ $self->{sources} }) {
    my ($descriptor, $read_bytes) = ($source->{descriptor}, 0);
    while (length System::wait_for([$descriptor], [], 0)) {
      # Bounded, as a process outside the tree may have been handed a pipe.
      last if $read_bytes >= $LEAST_FINAL_BYTES && $read_bytes >= System::pipe_bytes($descriptor);
      $read_bytes += $self->read_from($source) || last;
    }
  }
  $self->{sources} = [];
  $self->{files}->end if $self->{files};
  $self->store(scalar @{ $self->{pieces} });
  return;
}

sub is_flushed {
  my ($self) = @_;
  return !@{ $self->{pieces} } && (!$self->{files} || $self->{files}->is_finished);
}

# After `drain`, drops what is still waiting.
sub give_up {
  my ($self) = @_;
  $self->{unstored_bytes} += length $_->{data} for splice @{ $self->{pieces} };
  $self->{waits_for_room} = 0;
  return;
}

# For the task's result.
sub totals {
  my ($self) = @_;
  my @unwritten = $self->{files} ? (unwritten => scalar $self->{files}->unwritten) : ();
  return (output_bytes => $self->{written_bytes}, unstored_bytes => $self->{unstored_bytes}, @unwritten);
}

1;
