import { LIMITS } from '#contracts';

export const TAIL_BYTES = 2 ** 20;

/**
 * The keeper's handling of output. A spool file is a series of records, each of which becomes one log chunk:
 * the stream (one byte: 1 or 2), the length (four bytes, big-endian) and the data.
 *
 * The head of the output goes to the file as it comes. The rest passes through a bounded tail in memory,
 * and so does all that a full disk refuses.
 */
export const OUTPUT_SCRIPT = String.raw`
my ($CAP, $TAIL, $CHUNK) = (${LIMITS.logBytes}, ${TAIL_BYTES}, ${LIMITS.logChunkBytes});
my ($MARKER_ROOM, $FLUSH_S, $MAX_PIECES) = (512, 0.05, 16);
my ($spool, $spool_bytes, $head_room, $flushed_at, @pending, @tail, $tail_bytes, $omitted);

sub reset_output {
  ($spool, $spool_bytes, $head_room, $flushed_at, $tail_bytes, $omitted) = (undef, 0, $CAP - $TAIL, 0, 0, 0);
  @pending = @tail = ();
}

sub store {
  my ($stream, $data) = @_;
  my $record = pack 'C N/a', $stream, $data;
  $spool or open $spool, '>>', "$prefix.out" or return $spool = undef;
  if ((syswrite($spool, $record) // 0) == length $record) { return $spool_bytes += length $record }
  truncate $spool, $spool_bytes;
  return;
}

# Small writes share a record. Streams that alternate fast are ordered only roughly, as two pipes are anyway.
sub gather {
  my ($pieces, $stream, $data) = @_;
  my $last = $pieces->[-1];
  $last = $pieces->[-2] if $last && $last->[0] != $stream && @$pieces >= $MAX_PIECES;
  if ($last && $last->[0] == $stream && length($last->[1]) + length($data) <= $CHUNK) { $last->[1] .= $data }
  else { push @$pieces, [$stream, $data] }
}

sub keep_in_tail {
  my ($stream, $data) = @_;
  gather(\@tail, $stream, $data);
  $tail_bytes += length $data;
  return if !$omitted && $tail_bytes <= $TAIL;
  if (!$omitted && store(2, "\n[berth: too much output; its end follows when the task ends]\n")) { notify() }
  while ((my $excess = $tail_bytes - $TAIL + $MARKER_ROOM) > 0) {
    my $cut = length $tail[0][1];
    if ($cut <= $excess) { shift @tail } else { substr $tail[0][1], 0, $cut = $excess, '' }
    $tail_bytes -= $cut;
    $omitted += $cut;
  }
}

sub flush_output {
  return unless @pending;
  for my $piece (splice @pending) {
    next if !@tail && store(@$piece);
    $head_room = 0;
    keep_in_tail(@$piece);
  }
  $flushed_at = now();
  notify();
}

sub take_output {
  my ($stream, $data) = @_;
  if ($head_room > 0) {
    my $head = substr $data, 0, $head_room, '';
    $head_room -= length $head;
    gather(\@pending, $stream, $head);
    flush_output() if !$head_room || @pending > 2 * $MAX_PIECES;
  }
  keep_in_tail($stream, $data) if length $data;
}

# Returns how many bytes the disk would not take.
sub finish_output {
  flush_output();
  my $unstored = 0;
  $unstored += $omitted if $omitted && !store(2, "[berth: $omitted bytes of output omitted]\n");
  for my $piece (splice @tail) { $unstored += length $piece->[1] if $unstored || !store(@$piece) }
  undef $spool;
  return $unstored;
}
`;
