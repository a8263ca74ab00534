# Writes a task's output to its spool file.
#
# The file is a series of records, each of which becomes one log chunk: the stream (one byte: 1 or 2), the
# length (four bytes, big-endian) and the data. The head of the output goes to the file as it comes. The rest
# passes through a bounded tail in memory, and so does all that a full disk refuses. The tail is written last.
package Output;

use strict;
use warnings;
use System;

my $STDERR = 2;
my $FLUSH_MS = 50;
# Of the tail, this much is left for the lines that say what is missing.
my $NOTICE_BYTES = 512;
my $MAX_ORDERED_PIECES = 16;

sub new {
  my ($class, $path, $limits) = @_;
  return bless {
    path => $path,
    limits => $limits,
    head_room_bytes => $limits->{outputBytes} - $limits->{tailBytes},
    # Lists of pieces, each of which is [stream, data].
    pending => [],
    tail => [],
    tail_bytes => 0,
    stored_bytes => 0,
    omitted_bytes => 0,
  }, $class;
}

sub stored_bytes { return $_[0]{stored_bytes} }
sub has_pending { return @{ $_[0]{pending} } > 0 }

sub add {
  my ($self, $stream, $data) = @_;
  if ($self->{head_room_bytes} > 0) {
    my $head = substr $data, 0, $self->{head_room_bytes}, '';
    $self->{head_room_bytes} -= length $head;
    $self->append_piece($self->{pending}, $stream, $head);
    $self->flush if !$self->{head_room_bytes} || @{ $self->{pending} } > 2 * $MAX_ORDERED_PIECES;
  }
  $self->add_to_tail($stream, $data) if length $data;
  return;
}

sub flush_if_due {
  my ($self) = @_;
  return if !$self->has_pending;
  my $now_ms = System::now_ms();
  return if defined $self->{flushed_at_ms} && $now_ms - $self->{flushed_at_ms} < $FLUSH_MS;
  $self->{flushed_at_ms} = $now_ms;
  return $self->flush;
}

# Returns how many bytes the disk would not take.
sub finish {
  my ($self) = @_;
  $self->flush;
  my ($omitted_bytes, $unstored_bytes) = ($self->{omitted_bytes}, 0);
  if ($omitted_bytes && !$self->store($STDERR, "[berth: $omitted_bytes bytes of output omitted]\n")) {
    $unstored_bytes = $omitted_bytes;
  }
  for my $piece (@{ $self->{tail} }) {
    $unstored_bytes += length $piece->[1] if $unstored_bytes || !$self->store(@$piece);
  }
  return $unstored_bytes;
}

sub flush {
  my ($self) = @_;
  for my $piece (splice @{ $self->{pending} }) {
    next if !@{ $self->{tail} } && $self->store(@$piece);
    $self->{head_room_bytes} = 0;
    $self->add_to_tail(@$piece);
  }
  return;
}

# Small writes share a record. Streams that alternate fast are ordered only roughly, as two pipes are anyway.
sub append_piece {
  my ($self, $pieces, $stream, $data) = @_;
  my $last = $pieces->[-1];
  $last = $pieces->[-2] if $last && $last->[0] != $stream && @$pieces >= $MAX_ORDERED_PIECES;
  if ($last && $last->[0] == $stream && length($last->[1]) + length($data) <= $self->{limits}{chunkBytes}) {
    $last->[1] .= $data;
  } else {
    push @$pieces, [$stream, $data];
  }
  return;
}

sub add_to_tail {
  my ($self, $stream, $data) = @_;
  my ($tail, $limit_bytes) = ($self->{tail}, $self->{limits}{tailBytes});
  $self->append_piece($tail, $stream, $data);
  $self->{tail_bytes} += length $data;
  if (!$self->{omitted_bytes}) {
    return if $self->{tail_bytes} <= $limit_bytes;
    $self->store($STDERR, "\n[berth: too much output; its end follows when the task ends]\n");
  }
  my $kept_bytes = $limit_bytes - $NOTICE_BYTES;
  while ($self->{tail_bytes} > $kept_bytes) {
    my $cut_bytes = length substr $tail->[0][1], 0, $self->{tail_bytes} - $kept_bytes, '';
    shift @$tail if !length $tail->[0][1];
    $self->{tail_bytes} -= $cut_bytes;
    $self->{omitted_bytes} += $cut_bytes;
  }
  return;
}

# Returns whether the whole record is in the file. If not, none of it is.
sub store {
  my ($self, $stream, $data) = @_;
  if (!$self->{file}) {
    open my $file, '+>>', $self->{path} or return $self->failed("$!");
    $self->{file} = $file;
  }
  my $record = pack 'C N/a', $stream, $data;
  my $count = syswrite $self->{file}, $record;
  return $self->failed("$!") if !defined $count;
  if ($count < length $record) {
    truncate $self->{file}, $self->{stored_bytes} or warn "cannot truncate $self->{path}: $!\n";
    return $self->failed('the disk is full');
  }
  $self->{stored_bytes} += $count;
  return 1;
}

# Writes the file again if it was deleted or replaced, and its folder is there.
sub restore {
  my ($self) = @_;
  my ($old, $path) = @$self{qw(file path)};
  return if !$old || System::inode_of($path) eq System::inode_of($old);
  open my $new, '+>>', "$path.new" or return;
  my $records = '';
  truncate($new, 0) && sysseek($old, 0, 0) && sysread($old, $records, $self->{stored_bytes});
  return unlink "$path.new" if (syswrite($new, $records) // 0) < $self->{stored_bytes};
  $self->{file} = $new if rename "$path.new", $path;
  return;
}

sub failed {
  my ($self, $cause) = @_;
  warn "cannot write output to $self->{path}: $cause\n" if !$self->{has_warned};
  $self->{has_warned} = 1;
  return 0;
}

1;
