# What a keeper asks of the operating system. Where Syscalls.pm has no numbers, a task's tree is its process
# group and its usage is unknown.
package System;

use strict;
use warnings;
use XSLoader;
use Syscalls;

# Only the compiled halves of these modules, which have every function and constant that a keeper uses. Their
# Perl halves would add a megabyte to each keeper, whose pages each fork has to map again.
BEGIN { XSLoader::load($_) for qw(Fcntl POSIX Socket) }

my $SYSCALL = Syscalls::numbers();
our $IS_SUBREAPER = defined $SYSCALL;

# These are the same on every architecture that has numbers.
my $PR_SET_PDEATHSIG = 1;
my $PR_SET_DUMPABLE = 4;
my $PR_SET_CHILD_SUBREAPER = 36;
my $CLOCK_REALTIME = 0;
my $CLOCK_BOOTTIME = 7;
my $TIMER_ABSTIME = 1;
my $SIGEVENT_BYTES = 64;
my $F_SETOWN = 8;
my $F_SETSIG = 10;
my $F_SETPIPE_SZ = 1031;
my $F_GETPIPE_SZ = 1032;
my $O_ASYNC = 0x2000;
my $O_CLOEXEC = 0x80000;
my $RUSAGE_BYTES = 144;

my $MS_PER_TICK = 1000 / POSIX::sysconf(POSIX::_SC_CLK_TCK);
our $HAS_PROC = -e "/proc/$$/stat";
my $LISTS_CHILDREN = -e "/proc/$$/task/$$/children";
my $OOM_SCORE_FILE = '/proc/self/oom_score_adj';
# In thousandths of all memory. At the most, a process of any size goes before one that is a step above 0, unless
# that has nine tenths of all memory.
my $OOM_SCORE_STEP = 100;
my $MOST_OOM_SCORE = 1000;

# Without pipe2, pipes are Perl's handles, which are held here by descriptor.
my %pipe_handles;

# See `kill_group_with_keeper`.
my @tripwire;
my $timespec = pack 'q2', 0, 0;

# Since the boot, with the time that the machine was suspended. The worker counts on the same clock.
sub now_ms {
  return (POSIX::times())[0] * $MS_PER_TICK if !$SYSCALL;
  syscall($SYSCALL->{clock_gettime}, $CLOCK_BOOTTIME, $timespec) == 0 or die "cannot read the clock: $!\n";
  my ($seconds, $nanoseconds) = unpack 'q2', $timespec;
  return $seconds * 1000 + $nanoseconds / 1e6;
}

sub wall_ms {
  return time * 1000 if !$SYSCALL || syscall($SYSCALL->{clock_gettime}, $CLOCK_REALTIME, $timespec) != 0;
  my ($seconds, $nanoseconds) = unpack 'q2', $timespec;
  return $seconds * 1000 + int($nanoseconds / 1e6);
}

# Returns the id of a timer on the clock of `now_ms`, or nothing. No child inherits it.
sub create_timer {
  my ($signal) = @_;
  my ($event, $id) = (pack("a$SIGEVENT_BYTES", pack 'q i', 0, $signal), pack 'i', 0);
  return if !$SYSCALL || syscall($SYSCALL->{timer_create}, $CLOCK_BOOTTIME, $event, $id) != 0;
  return unpack 'i', $id;
}

sub set_timer {
  my ($id, $at_ms, $repeat_ms) = @_;
  my $times = pack 'q4', map { (int($_ / 1000), $_ % 1000 * 1e6) } $repeat_ms, int($at_ms) + 1;
  syscall($SYSCALL->{timer_settime}, $id + 0, $TIMER_ABSTIME, $times, 0) == 0 or warn "cannot set a timer: $!\n";
  return;
}

# Waits for a descriptor, a signal or the time. Returns the bits of the descriptors that can be read, or an
# empty string if nothing is ready.
sub wait_for {
  my ($to_read, $to_write, $wait_ms) = @_;
  my ($readable, $writable) = ('', '');
  vec($readable, $_, 1) = 1 for @$to_read;
  vec($writable, $_, 1) = 1 for @$to_write;
  my $count = select $readable, $writable, undef, $wait_ms / 1000;
  die "cannot wait: $!\n" if $count < 0 && $! != POSIX::EINTR;
  return $count > 0 ? $readable : '';
}

# Returns the descriptors of the read end and the write end, or nothing. exec closes both.
sub open_pipe {
  if ($SYSCALL) {
    my $ends = pack 'i2', 0, 0;
    return syscall($SYSCALL->{pipe2}, $ends, $O_CLOEXEC) == 0 ? unpack('i2', $ends) : ();
  }
  pipe my $read_end, my $write_end or return;
  $pipe_handles{ fileno $_ } = $_ for $read_end, $write_end;
  return (fileno $read_end, fileno $write_end);
}

# The kernel may refuse, which only costs speed.
sub enlarge_pipe {
  my ($descriptor, $bytes) = @_;
  return if !$SYSCALL || pipe_bytes($descriptor) >= $bytes;
  syscall($SYSCALL->{fcntl}, $descriptor + 0, $F_SETPIPE_SZ, $bytes + 0);
  return;
}

# How much it can hold, which its task may have changed. Negative if that is not known.
sub pipe_bytes {
  my ($descriptor) = @_;
  return $SYSCALL ? syscall($SYSCALL->{fcntl}, $descriptor + 0, $F_GETPIPE_SZ, 0) : -1;
}

sub close_descriptors {
  for my $descriptor (@_) {
    my $closed = $SYSCALL ? POSIX::close($descriptor) : close delete $pipe_handles{$descriptor};
    warn "cannot close descriptor $descriptor: $!\n" if !$closed;
  }
  return;
}

# No task inherits a private handle.
sub make_private_and_nonblocking {
  my ($handle) = @_;
  return fcntl($handle, Fcntl::F_SETFD, Fcntl::FD_CLOEXEC) && fcntl($handle, Fcntl::F_SETFL, Fcntl::O_NONBLOCK);
}

# Whatever the worker itself inherited is not for tasks.
sub close_descriptors_above {
  my ($last) = @_;
  # The listing's own descriptor is among them, and is closed already.
  POSIX::close($_) for grep { $_ > $last } numbered_entries('/dev/fd');
  return;
}

# In a child that does not exec. They become /dev/null and are not closed, since Perl still counts them as open,
# and would never close a later file that had one of their numbers. Returns whether it succeeded.
sub blank_descriptors_except {
  my %is_kept = map { $_ => 1 } @_;
  my $null = POSIX::open('/dev/null', Fcntl::O_RDWR) // return 0;
  for my $descriptor (grep { !$is_kept{$_} && $_ != $null } numbered_entries('/dev/fd')) {
    my $is_private = $SYSCALL && $descriptor > 2;
    my $copy = $is_private ? syscall($SYSCALL->{dup3}, $null + 0, $descriptor + 0, $O_CLOEXEC)
      : POSIX::dup2($null, $descriptor);
    return 0 if ($copy // -1) < 0;
  }
  return POSIX::close($null);
}

sub write_file {
  my ($path, $text) = @_;
  open my $file, '>', $path or return 0;
  my $count = syswrite $file, $text;
  return defined $count && $count == length $text && close $file;
}

# Files under /proc come and go, so one that cannot be read is empty.
sub read_file {
  my ($path) = @_;
  open my $file, '<', $path or return '';
  local $/;
  return <$file> // '';
}

sub numbered_entries {
  my ($path) = @_;
  opendir my $folder, $path or return;
  return grep { /^\d+\z/ } readdir $folder;
}

sub become_subreaper {
  return if !$IS_SUBREAPER;
  syscall($SYSCALL->{prctl}, $PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    or warn "cannot become a subreaper, so a task's daemons may outlive it: $!\n";
  return;
}

# In the child, and after any change of user, which would undo it. Returns whether the keeper is still there.
sub die_with_keeper {
  my ($keeper) = @_;
  syscall($SYSCALL->{prctl}, $PR_SET_PDEATHSIG, POSIX::SIGKILL(), 0, 0, 0) if $SYSCALL;
  return getppid == $keeper;
}

# When one end of a pipe closes, the kernel can send any signal to the process group that owns the other end.
# The keeper holds both, so its death sends SIGKILL, whichever closes first.
sub open_tripwire {
  return if !$SYSCALL;
  my $opened = pipe $tripwire[0], $tripwire[1];
  $opened &&= fcntl($_, $F_SETSIG, POSIX::SIGKILL()) && fcntl($_, Fcntl::F_SETFL, $O_ASYNC + 0) for @tripwire;
  return if $opened;
  warn "cannot have a task's process group die with its keeper: $!\n";
  @tripwire = ();
  return;
}

# The kernel holds the group itself, so a later one with the same id is safe.
sub kill_group_with_keeper {
  my ($group) = @_;
  fcntl $_, $F_SETOWN, -$group for @tripwire;
  return;
}

# Tasks inherit this: when the machine runs out of memory, they go before the worker.
sub prefer_for_oom_kill {
  my ($inherited) = read_file($OOM_SCORE_FILE) =~ /(-?\d+)/ or return;
  # A worker that was given a score below 0 does not pass that on.
  my $score = ($inherited > 0 ? $inherited : 0) + $OOM_SCORE_STEP;
  return if $score > $MOST_OOM_SCORE;
  write_file($OOM_SCORE_FILE, $score) or warn "cannot write $OOM_SCORE_FILE: $!\n";
  return;
}

# In a child. A score that root has set cannot be lowered again.
sub go_first_in_oom_kill { return write_file($OOM_SCORE_FILE, $MOST_OOM_SCORE) }

# The first group is the primary one. Returns whether it succeeded.
sub become_user {
  my ($uid, $gid, @groups) = @_;
  # Perl calls setgroups for this assignment, and reports a failure only through the groups that it then has.
  $) = join ' ', $gid, @groups ? @groups : $gid;
  my %wanted = map { $_ => 1 } $gid, @groups;
  return 0 if grep { !$wanted{$_} } split ' ', $);
  return 0 if !(POSIX::setgid($gid) && POSIX::setuid($uid) && $< == $uid && $> == $uid);
  # Until exec it has the keeper's memory, with the secrets of earlier tasks, whatever `fs.suid_dumpable` says.
  return !$SYSCALL || syscall($SYSCALL->{prctl}, $PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
}

# A descriptor that can be read once the process has exited. Before Linux 5.3 there is none.
sub open_exit_descriptor {
  my ($pid) = @_;
  my $descriptor = $SYSCALL ? syscall($SYSCALL->{pidfd_open}, $pid + 0, 0) : -1;
  return $descriptor < 0 ? undef : $descriptor;
}

# Returns a child's id, its status and its CPU time in microseconds.
# The id is 0 if no child has exited, and -1 if there is no child.
sub reap_child {
  my ($status, $usage) = (pack('i', 0), "\0" x $RUSAGE_BYTES);
  my $no_wait = POSIX::WNOHANG;
  my $pid = $SYSCALL ? syscall($SYSCALL->{wait4}, -1, $status, $no_wait, $usage) : waitpid(-1, $no_wait);
  die "cannot wait for a child: $!\n" if $pid < 0 && $! != POSIX::ECHILD;
  return $pid if $pid <= 0;
  return ($pid, $?, 0) if !$SYSCALL;
  my ($user_s, $user_us, $system_s, $system_us) = unpack 'l!4', $usage;
  return ($pid, unpack('i', $status), ($user_s + $system_s) * 1e6 + $user_us + $system_us);
}

# The letter that ps shows, or an empty string if the process is gone.
sub state_of {
  my ($pid) = @_;
  return read_file("/proc/$pid/stat") =~ /^.*\) (\S)/s ? $1 : '';
}

# Undefined if the process is gone.
sub session_of {
  my ($pid) = @_;
  return read_file("/proc/$pid/stat") =~ /^.*\) \S \d+ \d+ (\d+)/s ? $1 : undef;
}

sub has_stop_pending { return lists_signal($_[0], 'ShdPnd', POSIX::SIGSTOP()) }
sub catches { return lists_signal($_[0], 'SigCgt', $_[1]) }
sub blocks { return lists_signal($_[0], 'SigBlk', $_[1]) }
sub ignores { return lists_signal($_[0], 'SigIgn', $_[1]) }

sub lists_signal {
  my ($pid, $field, $signal) = @_;
  my ($low_signals) = read_file("/proc/$pid/status") =~ /^$field:\s*\w*(\w{8})$/m or return 0;
  return hex($low_signals) & (1 << ($signal - 1));
}

# The device and inode of a path or a handle, or an empty string.
sub inode_of {
  my ($file) = @_;
  return join ':', (stat $file)[0, 1];
}

sub children { return children_finder()->($$) }

# Parents come before their children. The keeper's children that are named are left out, with theirs.
sub descendants {
  my %is_left_out = map { $_ => 1 } @_;
  my $children_of = children_finder();
  return with_descendants($children_of, grep { !$is_left_out{$_} } $children_of->($$));
}

# Perl dies if 120 signals reach it within one operation, as the SIGCHLDs from one `kill` of many children can.
sub signal_each {
  my ($signal, @pids) = @_;
  kill $signal, $_ for @pids;
  return;
}

sub has_terminal {
  my ($pid) = @_;
  return read_file("/proc/$pid/stat") =~ /^.*\) \S \d+ \d+ \d+ [1-9]/s;
}

sub with_descendants {
  my ($children_of, @found) = @_;
  for (my $next = 0; $next < @found; $next++) {
    push @found, $children_of->($found[$next]);
  }
  return @found;
}

# Returns a function from a process to its children. Some kernels list them; on others, all processes are read.
sub children_finder {
  return \&listed_children if $LISTS_CHILDREN;
  my %children;
  for my $pid (numbered_entries('/proc')) {
    # The program's name, in parentheses, may hold anything.
    my ($parent) = read_file("/proc/$pid/stat") =~ /^.*\) \S (\d+)/s or next;
    push @{ $children{$parent} }, $pid;
  }
  return sub { @{ $children{ $_[0] } // [] } };
}

sub listed_children {
  my ($pid) = @_;
  return map { split ' ', read_file("/proc/$pid/task/$_/children") } numbered_entries("/proc/$pid/task");
}

1;
