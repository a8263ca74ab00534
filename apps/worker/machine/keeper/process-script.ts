/** The keeper's starting, reaping and killing of processes. */
export const PROCESS_SCRIPT = String.raw`
my ($leader, $status, $cpu_us, $peak_kib, $failure, $cause, @write_ends);

# Every page that the child touches before exec is copied, so all that can be done before the fork is.
sub become_task {
  my ($out, $err, $cgroup, $uid, $groups, $cwd, $command) = @_;
  POSIX::setsid();
  POSIX::dup2($out, 1);
  POSIX::dup2($err, 2);
  if (length $cgroup) {
    open my $members, '>', "$cgroup/cgroup.procs" or return 'cgroup';
    syswrite $members, "$$" or return 'cgroup';
  }
  if (length $uid) {
    $) = $groups;
    POSIX::setgid(int $groups) && POSIX::setuid($uid) && $< == $uid && $> == $uid or return 'user';
  }
  chdir $cwd or return 'folder';
  my $program = $command->[0];
  { exec { $program } @$command }
  my $errno = $! + 0;
  # A folder on PATH that is closed to the user would make every missing program look forbidden.
  my $missing = $program !~ m{/} && !grep { -e "$_/$program" } split /:/, $ENV{PATH};
  $! = $missing ? POSIX::ENOENT() : $errno;
  return 'program';
}

# Returns the pipes of its output, or nothing if there is no process.
sub start_task {
  my ($cgroup, $uid, $groups, $cwd, $count, @rest) = @_;
  my @command = splice @rest, 0, $count;
  for (@rest) { my ($name, $value) = split /=/, $_, 2; defined $value ? ($ENV{$name} = $value) : delete $ENV{$name} }
  ($status, $cause, $cpu_us, $peak_kib) = (undef, '', 0, 0);
  pipe(my $out, my $out_end) && pipe(my $err, my $err_end) && pipe($failure, my $failure_end) or return;
  # Only their owner can open them again as /dev/stdout and /dev/stderr.
  chown $uid, -1, $out_end, $err_end if length $uid;
  # Held open, so that a task's exit wakes the keeper once and not three times.
  @write_ends = ($out_end, $err_end);
  defined($leader = fork) or return;
  return { 1 => $out, 2 => $err } if $leader;
  my $step = become_task(fileno $out_end, fileno $err_end, $cgroup, $uid, $groups, $cwd, \@command);
  syswrite $failure_end, "$step " . ($! + 0);
  POSIX::_exit(127);
}

# Waits until the program runs, or else the cause is known: the step that failed, and its errno.
sub confirm_start {
  1 until defined sysread($failure, $cause, 64) or $! != $EINTR;
  undef $failure;
  return !length $cause;
}

# Returns whether any child is left. A subreaper that has no child has no descendant.
sub reap {
  for (1 .. 1000) {
    my ($pid, $raw, $usage) = (0, pack('i', 0), "\0" x 144);
    if ($WAIT4) { $pid = syscall $WAIT4, -1, $raw, $WNOHANG, $usage }
    else { $pid = waitpid -1, $WNOHANG; $raw = pack 'i', $? }
    return $pid == 0 if $pid <= 0;
    my ($user_s, $user_us, $system_s, $system_us, $resident_kib) = unpack 'l!5', $usage;
    $cpu_us += ($user_s + $system_s) * 1e6 + $user_us + $system_us;
    $peak_kib = $resident_kib if $resident_kib > $peak_kib;
    $status //= unpack 'i', $raw if $pid == $leader;
  }
  return 1;
}

sub first_line { open my $file, '<', $_[0] or return; local $/; return <$file> // '' }

# A child's id cannot be reused before it is reaped, so this never hits a stranger. Its own children then
# become the keeper's, and go in the next round.
sub kill_children {
  my $listed = first_line("/proc/$$/task/$$/children");
  my @children = split ' ', $listed // '';
  if (!defined $listed && opendir my $proc, '/proc') {
    @children = grep { /^\d+$/ && (first_line("/proc/$_/stat") // '') =~ /^.*\) \S (\d+)/s && $1 == $$ } readdir $proc;
  }
  for my $pid (@children) {
    my $group = getpgrp $pid;
    kill KILL => $pid, $group > 1 && $group != getpgrp ? -$group : ();
  }
  kill KILL => -$leader unless $WAIT4;
}
`;
