# What a worker and a keeper say to each other. The worker's half is in ../machine/keeper/protocol.ts.
#
# A worker's message is a frame: its length, then the name and the value of each field, each after its own
# length. Lengths are four bytes, big-endian, so a value may hold any bytes. In a list, each item ends with NUL.
# A keeper's message is a line of JSON, which Perl can write but, with only perl-base, not read.
#
# Each side begins with `hello` and its version. Unknown fields and kinds are ignored, so the version rises only
# for a change that the other side must not ignore. These never change, so that a worker can follow a task whose
# keeper it cannot talk to: the framing, `hello`, the spool's files, and the meaning of SIGUSR1.
#
# A field that ends in `AtMs` is a time on the clock of System::now_ms.
package Protocol;

use strict;
use warnings;

our $VERSION = 2;

my %REQUIRED_FIELDS = (
  hello => [qw(version)],
  # Also cgroup, unreserved, uid, groups, timeoutMs, graceMs, leaseEndsAtMs, orphanMs, and `memo`, which `hello` repeats.
  # Also stdin; pty, which lists columns and rows; stdoutFile with stderrFile; and warningSignal with warningMs and warningTo.
  # Also sandbox, which lists what Sandbox.pm is to mount; and rootfs, with the other fields for Container.pm.
  # `env` lists changes since the last run: NAME=value, or NAME to remove it.
  run => [qw(attempt spoolPrefix cwd command env)],
  renew => [qw(leaseEndsAtMs)],
  # Also warnAtMs.
  stop => [qw(termAtMs killAtMs)],
  # 0 lifts the timeout.
  retime => [qw(timeoutMs)],
  # Also isWarning, and `to`. One whose id has come before is dropped.
  signal => [qw(id number)],
  # Also `end`.
  input => [qw(offset data)],
  # On a connection of its own: see Relays.pm.
  relay => [qw(attempt relay)],
);

# Dies if the frame is not a message.
sub decode {
  my ($frame) = @_;
  my @fields = unpack '(N/a)*', $frame;
  die "a field has no value\n" if @fields % 2;
  my %message = @fields;
  my $kind = $message{kind} // die "kind: is required\n";
  for my $name (@{ $REQUIRED_FIELDS{$kind} // [] }) {
    die "$kind.$name: is required\n" if !defined $message{$name};
    next if substr($name, -2) ne 'Ms' && $name ne 'offset' && $name ne 'number';
    die "$kind.$name: is not a number\n" if $message{$name} !~ /^-?\d+(?:\.\d+)?\z/;
  }
  return \%message;
}

sub items {
  my ($list) = @_;
  return unpack '(Z*)*', $list;
}

sub quoted {
  my ($text) = @_;
  $text =~ s/(["\\\x00-\x1f])/sprintf '\\u%04x', ord $1/ge;
  return qq("$text");
}

# `attempt` is the latest that the keeper was asked to run, or empty.
sub hello {
  my ($attempt, $memo) = @_;
  return sprintf '{"kind":"hello","version":%d,"attempt":%s,"memo":%s}', $VERSION, quoted($attempt), quoted($memo);
}

sub started {
  my ($pid) = @_;
  return sprintf '{"kind":"started","pid":%d}', $pid;
}

# What the keeper has done about the task's deadlines. `paused_ms` is of the pauses that are over.
sub enforced {
  my ($is_paused, $paused_ms, $stopped_for, $is_stopped_by_signal, $timeout_ms) = @_;
  return sprintf '{"kind":"enforced","paused":%s,"pausedMs":%.0f%s%s%s}',
    $is_paused ? 'true' : 'false', $paused_ms, stop_field($stopped_for),
    $is_stopped_by_signal ? ',"stoppedBySignal":true' : '', timeout_field($timeout_ms);
}

sub timeout_field {
  my ($timeout_ms) = @_;
  return defined $timeout_ms ? sprintf ',"timeoutMs":%.0f', $timeout_ms : '';
}

sub stop_field {
  my ($stopped_for) = @_;
  return $stopped_for ? qq(,"stoppedFor":"$stopped_for") : '';
}

# The spool has grown.
sub output { return '{"kind":"output"}' }

# Where the input that the keeper has room for starts. Without an offset, the task takes no more.
sub input {
  my ($offset) = @_;
  return defined $offset ? sprintf '{"kind":"input","offset":%.0f}', $offset : '{"kind":"input"}';
}

sub log_line {
  my ($text) = @_;
  return sprintf '{"kind":"log","text":%s}', quoted($text);
}

# Also the contents of the spool's `.end` file.
sub result {
  my ($result) = @_;
  if ($result->{step}) {
    my $details = join '', map { qq(,"$_":) . quoted($result->{$_}) } grep { defined $result->{$_} } qw(path cause);
    return sprintf '{"kind":"failed","step":"%s","errno":%d%s}', @$result{qw(step errno)}, $details;
  }
  return sprintf
    '{"kind":"ended","status":%d,"cpuMs":%.0f,'
    . '"outputBytes":%.0f,"unstoredBytes":%.0f,"ranMs":%.0f,"pausedMs":%.0f,"abandoned":%s%s%s%s%s%s}',
    @$result{qw(status cpu_ms output_bytes unstored_bytes ran_ms paused_ms)},
    $result->{abandoned} ? 'true' : 'false', $result->{unheard} ? ',"unheard":true' : '',
    stop_field($result->{stopped_for}), $result->{unwritten} ? unwritten_field($result->{unwritten}) : '',
    $result->{warned_of} ? qq(,"warnedOf":"$result->{warned_of}") : '', timeout_field($result->{timeout_ms});
}

# What the task's own output files lack.
sub unwritten_field {
  my ($unwritten) = @_;
  return sprintf ',"unwritten":{"bytes":%.0f,"errno":%d,"path":%s}', @$unwritten{qw(bytes errno)},
    quoted($unwritten->{path});
}

1;
