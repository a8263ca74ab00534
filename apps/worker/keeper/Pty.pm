# Pseudo-terminals, which perl-base has no module for.
package Pty;

use strict;
use warnings;
use System;

# These are Linux's, and the same on every architecture that Syscalls.pm has numbers for.
my $TCGETS = 0x5401;
my $TCSETS = 0x5402;
my $TIOCSCTTY = 0x540e;
my $TIOCSWINSZ = 0x5414;
my $TIOCGPTN = 0x80045430;
my $TIOCSPTLCK = 0x40045431;
my $IUTF8 = 0x4000;
my $TERMIOS_BYTES = 64;

# Returns the handles of the master and the slave, or nothing with the cause in $!. exec closes both. The master
# does not block, as all that inherit it share that setting.
sub open_pair {
  my ($columns, $rows) = @_;
  if (!Syscalls::numbers()) {
    $! = POSIX::ENOSYS;
    return;
  }
  my $flags = Fcntl::O_RDWR() | Fcntl::O_NOCTTY();
  my ($unlocked, $number) = (pack('i', 0), pack('I', 0));
  sysopen my $master, '/dev/ptmx', $flags or return;
  System::make_private_and_nonblocking($master) or return;
  ioctl($master, $TIOCSPTLCK, $unlocked) && ioctl($master, $TIOCGPTN, $number) or return;
  sysopen my $slave, '/dev/pts/' . unpack('I', $number), $flags or return;
  fcntl($slave, Fcntl::F_SETFD, Fcntl::FD_CLOEXEC) or return;
  erase_whole_characters($slave) && resize($master, $columns, $rows) or return;
  return ($master, $slave);
}

# Otherwise Backspace leaves all but the last byte of a UTF-8 character in the line.
sub erase_whole_characters {
  my ($slave) = @_;
  my $termios = "\0" x $TERMIOS_BYTES;
  ioctl $slave, $TCGETS, $termios or return 0;
  substr($termios, 0, 4) = pack 'I', unpack('I', $termios) | $IUTF8;
  return ioctl $slave, $TCSETS, $termios;
}

# The kernel sends SIGWINCH to the foreground if the size changes. Returns whether it succeeded.
sub resize {
  my ($master, $columns, $rows) = @_;
  my $size = pack 'S4', $rows, $columns, 0, 0;
  return ioctl $master, $TIOCSWINSZ, $size;
}

# In a child, after setsid: makes the slave its controlling terminal, and descriptors 0, 1 and 2. Returns whether
# it succeeded.
sub take {
  my ($slave) = @_;
  ioctl $slave, $TIOCSCTTY, 0 or return 0;
  POSIX::dup2(fileno $slave, $_) or return 0 for 0 .. 2;
  return 1;
}

1;
