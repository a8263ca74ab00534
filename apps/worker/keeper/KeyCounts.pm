# How many bytes each client has typed into a task's terminal.
#
# A client that loses its tunnel cannot know whether its last keys arrived, so it sends them again. By then their
# relay is gone, and perhaps the worker too. So the counts are in a nameless file, which the keeper holds and each
# relay inherits.
package KeyCounts;

use strict;
use warnings;
use System;

my $MAX_CLIENTS = 64;
our $MAX_CLIENT_LENGTH = 64;
my $MAX_FILE_BYTES = $MAX_CLIENTS * ($MAX_CLIENT_LENGTH + 32);

# Returns the file's handle, or nothing with the cause in $!. exec closes it.
sub create {
  open my $file, '+>', undef or return;
  fcntl($file, Fcntl::F_SETFD, Fcntl::FD_CLOEXEC) or return;
  return $file;
}

# Calls `$type` with the client's count, and keeps what it returns as the new one. Only one relay is in here at once.
sub update {
  my ($file, $client, $type) = @_;
  set_lock($file, Fcntl::F_WRLCK());
  sysseek($file, 0, 0) && defined sysread($file, my $text, $MAX_FILE_BYTES) or die "cannot read the key counts: $!\n";
  my @lines = map { [split] } split /\n/, unpack 'Z*', $text;
  my ($own) = grep { $_->[0] eq $client } @lines;
  my @latest = ([$client, $type->($own ? $own->[1] : 0)], grep { $_->[0] ne $client } @lines);
  splice @latest, $MAX_CLIENTS if @latest > $MAX_CLIENTS;
  # A full disk must not cost the user the terminal with which to clear it.
  syswrite $file, join('', map { "@$_\n" } @latest) . "\0" if sysseek $file, 0, 0;
  set_lock($file, Fcntl::F_UNLCK());
  return;
}

# Not flock, which all that inherit a handle share. After the type, zeros mean the whole file.
sub set_lock {
  my ($file, $type) = @_;
  my $lock = pack 's x62', $type;
  until (fcntl $file, Fcntl::F_SETLKW(), $lock) {
    die "cannot lock the key counts: $!\n" if $! != POSIX::EINTR;
  }
  return;
}

1;
