# Writes a task's output to the node's disk, where it stays until the cluster has it. The worker's half is in
# ../machine/spool-reader.ts.
#
# The spool is a series of segments, `<prefix>.<index of its first record>.segment`. A segment is a series of
# records, each of which becomes one chunk: the stream (one byte: 1 or 2), the length and the index (four bytes
# each), the offset in the stream and the wall time in milliseconds (a double each), all big-endian; and the data.
#
# A segment is complete once the next one exists. When the cluster has all of it, the worker empties it and deletes
# it. So one that is gone but not empty was deleted by someone else, and is written again from its open handle.
package Spool;

use strict;
use warnings;
use System;

my $HEADER = 'C N N d> d>';
my $HEADER_BYTES = 25;
my $COPY_BYTES = 1024 * 1024;

sub new {
  my ($class, $prefix, $limits) = @_;
  # `segments` are those not known to be released. Records go to the last.
  return bless { prefix => $prefix, limits => $limits, segments => [], next_index => 0, changes => 0 }, $class;
}

# Rises whenever the worker has something new to find.
sub changes { return $_[0]{changes} }

# Whether the task must wait for the worker.
sub is_backed_up {
  my ($self) = @_;
  my ($segments, $limits) = @$self{qw(segments limits)};
  shift @$segments while @$segments > 1 && !-s $segments->[0]{file};
  return (@$segments - 1) * $limits->{segmentBytes} >= $limits->{backlogBytes};
}

# Returns how many bytes of the data it has stored, which is less than all only if the disk refuses.
sub store {
  my ($self, $piece) = @_;
  my $segment = $self->{segments}[-1];
  $segment = $self->add_segment // return 0 if !$segment || $segment->{bytes} >= $self->{limits}{segmentBytes};
  my $bytes = length $piece->{data};
  my $count = $self->append($segment, $piece, $bytes);
  return $bytes if $count == $bytes;
  # With the least room, all output still gets through: the part that fits is stored, and released with its segment.
  my $stored_bytes = $count > 0 && $self->append($segment, $piece, $count) == $count ? $count : 0;
  $self->add_segment if $segment->{bytes} > 0;
  return $stored_bytes;
}

# Writes a record of the first bytes of the data. Returns how many of them fit. Unless all did, none is in the file.
sub append {
  my ($self, $segment, $piece, $bytes) = @_;
  my $record = pack "$HEADER a$bytes", $piece->{stream}, $bytes, $self->{next_index}, @$piece{qw(offset at_ms data)};
  my $count = syswrite $segment->{file}, $record;
  if (($count // 0) < length $record) {
    $self->failed($segment->{path}, defined $count ? 'the disk is full' : "$!");
    truncate $segment->{file}, $segment->{bytes} or warn "cannot truncate $segment->{path}: $!\n" if $count;
    return ($count // 0) - $HEADER_BYTES;
  }
  $segment->{bytes} += $count;
  $self->{$_}++ for qw(next_index changes);
  return $bytes;
}

sub add_segment {
  my ($self) = @_;
  my $path = "$self->{prefix}.$self->{next_index}.segment";
  open my $file, '+>>', $path or return $self->failed($path, "$!");
  push @{ $self->{segments} }, { path => $path, file => $file, bytes => 0 };
  $self->{changes}++;
  return $self->{segments}[-1];
}

# Whether any attempt of this worker has a complete segment, which goes once the cluster has it.
sub can_free_room {
  my ($self) = @_;
  opendir my $folder, $self->{prefix} =~ s{/[^/]*\z}{}r or return 0;
  my %segments;
  return !!grep { /^([^.]+)\.\d+\.segment\z/ && $segments{$1}++ } readdir $folder;
}

# Writes those segments again that were deleted or replaced, if their folder is there.
sub restore {
  my ($self) = @_;
  for my $segment (@{ $self->{segments} }) {
    my ($old, $path) = @$segment{qw(file path)};
    next if System::inode_of($path) eq System::inode_of($old) || (-s $old || 0) < $segment->{bytes};
    open my $new, '+>>', "$path.new" or return;
    return unlink "$path.new" if !copy($old, $new, $segment->{bytes}) || !rename "$path.new", $path;
    $segment->{file} = $new;
    $self->{changes}++;
  }
  return;
}

sub copy {
  my ($from, $to, $bytes) = @_;
  truncate($to, 0) && sysseek($from, 0, 0) or return 0;
  while ($bytes > 0) {
    my $count = sysread($from, my $block, $COPY_BYTES) or return 0;
    (syswrite($to, $block) // 0) == $count or return 0;
    $bytes -= $count;
  }
  return 1;
}

sub failed {
  my ($self, $path, $cause) = @_;
  warn "cannot write output to $path: $cause\n" if !$self->{has_warned};
  $self->{has_warned} = 1;
  return;
}

1;
