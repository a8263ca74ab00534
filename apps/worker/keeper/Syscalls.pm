# The calls of Linux that Perl does not wrap, and their numbers on each architecture.
package Syscalls;

use strict;
use warnings;
use Config ();

my %GENERIC = (getxattr => 8, pidfd_open => 434, prctl => 167, wait4 => 260);
my %BY_ARCHITECTURE = (
  x86_64 => { getxattr => 191, pidfd_open => 434, prctl => 157, wait4 => 61 },
  aarch64 => \%GENERIC,
  riscv64 => \%GENERIC,
);
my $NUMBERS = $Config::Config{archname} =~ /^(\w+)-linux(?!-gnux32)/ ? $BY_ARCHITECTURE{$1} : undef;

my $PR_SET_CHILD_SUBREAPER = 36;
my $RUSAGE_BYTES = 144;

# If not, none of the calls below may be made.
our $ARE_KNOWN = defined $NUMBERS;

# Each of these returns nothing on failure, with the cause in $!. `syscall` passes a string as a pointer, so
# numbers have 0 added.

sub set_child_subreaper {
  return syscall($NUMBERS->{prctl}, $PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0;
}

sub pidfd_open {
  my ($pid) = @_;
  my $descriptor = syscall $NUMBERS->{pidfd_open}, $pid + 0, 0;
  return $descriptor < 0 ? () : $descriptor;
}

# Returns a child's id, its status, its CPU time in microseconds and its peak resident size in KiB.
sub wait4 {
  my ($options) = @_;
  my ($status, $usage) = (pack('i', 0), "\0" x $RUSAGE_BYTES);
  my $pid = syscall $NUMBERS->{wait4}, -1, $status, $options + 0, $usage;
  return if $pid < 0;
  my ($user_s, $user_us, $system_s, $system_us, $peak_kib) = unpack 'l!5', $usage;
  return ($pid, unpack('i', $status), ($user_s + $system_s) * 1e6 + $user_us + $system_us, $peak_kib);
}

sub getxattr {
  my ($path, $name, $max_bytes) = @_;
  my $value = "\0" x $max_bytes;
  my $count = syscall $NUMBERS->{getxattr}, "$path", "$name", $value, $max_bytes + 0;
  return $count < 0 ? () : substr $value, 0, $count;
}

1;
