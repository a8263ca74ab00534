import { OUTPUT_SCRIPT } from './output-script.js';
import { PROCESS_SCRIPT } from './process-script.js';

/**
 * A keeper is the parent of one attempt at a time, and is then used again.
 *
 * Spawning from Node copies a large process for each task, gives no resource usage, loses children that
 * leave their parent, and loses the exit code and the output pipes when the worker dies. A keeper is small,
 * is a subreaper, and outlives the worker. It needs only perl-base, which every Debian and Ubuntu has.
 *
 * A request, on descriptor 3, is a length and NUL-separated fields; an empty one retires the keeper. Replies
 * are JSON lines. If the worker goes away, the last result is written beside the output.
 */
export const KEEPER_SCRIPT = String.raw`
use strict;
use POSIX ();
my ($LOCK, $ORPHAN_S, $PRCTL, $WAIT4) = @ARGV;
my ($EINTR, $WNOHANG, $TICKS) = (POSIX::EINTR(), POSIX::WNOHANG(), POSIX::sysconf(POSIX::_SC_CLK_TCK()));
my ($SET_CHILD_SUBREAPER, $PIDFD_OPEN, $SHARED_AT_ONCE) = (36, 434, 5);
# A task that ends sooner than this wakes the worker once, not twice.
my $QUIET_S = 0.02;
my ($prefix, $result, $patient, $abandoned);
%ENV = ();
$0 = "berth-keeper $LOCK";
# Whatever the worker itself inherited is not for tasks.
if (opendir my $open, '/dev/fd') { POSIX::close($_) for grep { /^\d+$/ && $_ > 3 && $_ != fileno $open } readdir $open }
open my $worker, '+<&=', 3 or die;
fcntl $worker, POSIX::F_SETFD(), POSIX::FD_CLOEXEC();
syscall $PRCTL, $SET_CHILD_SUBREAPER, 1, 0, 0, 0 if $PRCTL;
# Tasks inherit this: when the machine runs out of memory, they go before the worker.
if (open my $score, '>', '/proc/self/oom_score_adj') { syswrite $score, 500 }
# Handlers, since a task would inherit an ignored signal.
$SIG{$_} = sub { } for qw(CHLD PIPE XFSZ);
$SIG{$_} = sub { $abandoned = 1 } for qw(TERM INT HUP);
$SIG{USR1} = sub { $patient = 1 };

sub now { (POSIX::times())[0] / $TICKS }
sub bits { my $bits = ''; vec($bits, $_, 1) = 1 for @_; return $bits }
sub reply { 1 until !$worker or defined syswrite($worker, "$_[0]\n") or $! != $EINTR }
# A frozen worker must not hold the task up. It has earlier notices to read.
sub notify { reply('{"kind":"output"}') if $worker && select(undef, my $ready = bits(3), undef, 0) > 0 }
${OUTPUT_SCRIPT}
${PROCESS_SCRIPT}
sub receive {
  my ($length, $data) = (shift, '');
  while (length $data < $length) {
    my $count = sysread $worker, $data, $length - length $data, length $data;
    return if $abandoned || (defined $count ? !$count : $! != $EINTR);
  }
  return $data;
}

# Without a worker, the task goes on only for as long as one may come back and take the lock.
sub check_on_worker {
  my ($seen_at) = @_;
  open my $lock, '<', $LOCK or return $abandoned = 1;
  if (!flock $lock, $SHARED_AT_ONCE) { $$seen_at = now() }
  elsif (now() - $$seen_at >= $ORPHAN_S) { $abandoned = 1 }
}

sub relay {
  my ($pipes, $wait_s, @also) = @_;
  my $ready = bits(@also, map { fileno $_ } values %$pipes);
  return '' if select($ready, undef, undef, $wait_s) <= 0;
  for my $stream (1, 2) {
    next unless vec $ready, fileno $pipes->{$stream}, 1;
    my $data;
    take_output($stream, $data) if sysread $pipes->{$stream}, $data, $CHUNK;
  }
  return $ready;
}

sub failed { sprintf '{"kind":"failed","step":"%s","errno":%d}', @_ }

sub supervise {
  my ($pipes) = @_;
  my $exit = $WAIT4 ? syscall $PIDFD_OPEN, $leader + 0, 0 : -1;
  my ($seen_at, $checked_at, $killed) = (0, 0, 0);
  select my $early = bits(grep { $_ >= 0 } $exit, map { fileno $_ } values %$pipes), undef, undef, $QUIET_S;
  reply(qq({"kind":"started","pid":$leader})) if confirm_start() && reap();
  while (reap()) {
    $killed = 1 if $abandoned && !defined $status;
    # While the task is being stopped, children get the grace period even if their parent has left.
    my $sweeping = $abandoned || (defined $status && !$patient);
    kill_children() if $sweeping;
    my $watching = $exit >= 0 && !defined $status;
    my $wait_s = $sweeping ? 0.01 : $watching && !@pending ? 1 : $FLUSH_S;
    my $ready = relay($pipes, $wait_s, $watching ? $exit : (), $worker ? 3 : ());
    flush_output() if @pending && now() - $flushed_at >= $FLUSH_S;
    if (!$worker) { check_on_worker(\$seen_at), $checked_at = now() if now() - $checked_at >= 0.5 }
    elsif (vec $ready, 3, 1) { undef $worker; $seen_at = now() }
  }
  POSIX::close($exit) if $exit >= 0;
  kill_children() unless $WAIT4;
  # Bounded, as a process outside the tree may have been handed a pipe.
  for (1 .. 64) { last unless length relay($pipes, 0) }
  @write_ends = ();
  return failed(split ' ', $cause) if length $cause;
  my $unstored = finish_output();
  return sprintf '{"kind":"ended","status":%d,"cpuMs":%.0f,"peakKib":%d,"outputBytes":%d,"unstoredBytes":%.0f,"abandoned":%s}',
    $status, $cpu_us / 1000, $peak_kib, $spool_bytes, $unstored, $killed ? 'true' : 'false';
}

while ($worker && !$abandoned) {
  my $length = unpack 'N', receive(4) // last;
  exit unless $length;
  ($prefix, my @request) = split /\0/, receive($length) // last, -1;
  $patient = 0;
  reset_output();
  my $pipes = start_task(@request);
  $result = $pipes ? supervise($pipes) : failed('fork', $!);
  reply($result);
}
if ($result && open my $file, '>', "$prefix.end") { syswrite $file, $result }
`;
