# The signals that a task's owner sends it, and its warnings. Each goes out once, in the order that they came.
#
# Sent to the leader alone, a signal would stop at a `sh -c` or a torchrun, and kill it. Sent to every process, it
# would reach the program, but kill those two as well, and a `tee` behind it. So it goes to the processes that are
# prepared for it. Only if there are none does it go to all, and then does what it does by default.
#
# A signal can instead be for the leader alone (`main`), or by the same rule for each command beside the task (`exec`).
package Signals;

use strict;
use warnings;
use Pause;
use System;

# Far more than the cluster repeats.
my $REMEMBERED = 1024;
my $MAX_STOP_PASSES = 5;

sub new {
  my ($class, $tree) = @_;
  return bless { tree => $tree, queue => [], ids => [], has_stopped => 0 }, $class;
}

# A worker repeats what the cluster lists, since only the keeper knows what was sent.
sub is_news {
  my ($self, $id) = @_;
  my $ids = $self->{ids};
  return 0 if grep { $_ eq $id } @$ids;
  push @$ids, $id;
  shift @$ids if @$ids > $REMEMBERED;
  return 1;
}

sub add {
  my ($self, $signal, $to) = @_;
  push @{ $self->{queue} }, [$signal + 0, $to // ''];
  return;
}

# Only while the task may run, or else SIGCONT would wake one whose lease has lapsed.
sub deliver {
  my ($self) = @_;
  my $tree = $self->{tree};
  for my $queued (splice @{ $self->{queue} }) {
    my ($signal, $to) = @$queued;
    if ($signal == POSIX::SIGCONT) { $self->continue_all; next }
    $self->{has_stopped} = 1 if $to && $signal == POSIX::SIGSTOP;
    if ($to eq 'main') { kill $signal, $tree->leader if !defined $tree->status }
    elsif ($to eq 'exec') { send_to_command($signal, @$_) for $tree->commands }
    else { $self->send_to_own($signal) }
  }
  return;
}

sub send_to_own {
  my ($self, $signal) = @_;
  my @members = $self->{tree}->own_members;
  my @prepared = prepared_for($signal, @members);
  if (@prepared) { System::signal_each($signal, @prepared) }
  # The kernel drops SIGTSTP for a process group that no shell controls.
  elsif ($signal == POSIX::SIGSTOP || $signal == POSIX::SIGTSTP) { $self->stop_all }
  elsif (!is_ignored($signal, @members)) { System::signal_each($signal, @members ? @members : -$self->{tree}->leader) }
  return;
}

sub send_to_command {
  my ($signal, @processes) = @_;
  my @prepared = prepared_for($signal, @processes);
  System::signal_each($signal, @prepared ? @prepared : @processes) if @prepared || !is_ignored($signal, @processes);
  return;
}

# So that SIGTERM can act.
sub continue_if_stopped {
  my ($self) = @_;
  $self->continue_all if $self->{has_stopped};
  return;
}

sub has_stopped { return $_[0]{has_stopped} }

# What runs beside the task goes on, so that a debugger can look at it.
sub stop_all {
  my ($self) = @_;
  my $tree = $self->{tree};
  my $pause = Pause->new(undef, $tree->leader, $tree->helpers(qw(writer exec terminal)));
  for (1 .. $MAX_STOP_PASSES) { $pause->hold if !$pause->is_whole }
  $self->{has_stopped} = 1;
  return;
}

sub continue_all {
  my ($self) = @_;
  my @all = System::descendants();
  System::signal_each(CONT => @all ? reverse @all : -$self->{tree}->leader);
  $self->{has_stopped} = 0;
  return;
}

# A shell always catches SIGINT, and a bash with an EXIT trap catches everything, only to die of it in good order.
# That cannot be told from a trap on this signal, so such a shell counts only if nothing else does. For SIGINT it
# does not even then, since it would wait for a child that was not interrupted.
sub prepared_for {
  my ($signal, @members) = @_;
  my @handling = grep { handles($_, $signal) } @members;
  return grep { !is_shell($_) } @handling if $signal == POSIX::SIGINT;
  my @certain = grep { !(is_shell($_) && System::catches($_, POSIX::SIGILL)) } @handling;
  return @certain ? @certain : @handling;
}

# One that blocks a signal reads it with sigwait or signalfd. But a shell blocks some while it forks, and libc all.
sub handles {
  my ($pid, $signal) = @_;
  return 1 if System::catches($pid, $signal);
  return System::blocks($pid, $signal) && !System::blocks($pid, POSIX::SIGILL) && !is_shell($pid);
}

sub is_shell {
  my ($pid) = @_;
  my $program = readlink("/proc/$pid/exe") // '';
  # In many images it is every program, and does what its name says.
  ($program) = unpack 'Z*', '/' . System::read_file("/proc/$pid/cmdline") if $program =~ m{/busybox\z};
  return $program =~ m{/(?:ba|da|a|k|mk|z)?sh(?: \(deleted\))?\z};
}

# By all the programs at work, which the shells that wait for them must then survive too.
sub is_ignored {
  my ($signal, @members) = @_;
  my $children_of = System::children_finder();
  return @members && !grep { !System::ignores($_, $signal) && !(my @children = $children_of->($_)) } @members;
}

1;
