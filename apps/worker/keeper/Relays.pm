# Starts relays: helpers that join the task, and serve `berth exec` or the keys for its terminal.
#
# The worker connects to `<socketFolder>/<pid>.relay`, and sends one frame of the kind `relay`. The answer is one
# line: the cause of a refusal, or else empty, and all that follows is between Relay.pm and its client. A keeper
# with no task does not answer.
package Relays;

use strict;
use warnings;
use Child;
use Connection;
use Listener;
use Protocol;
use System;

my $MAX_RELAYS = 512;
my %ACTIONS = (
  fork => 'make a process',
  cgroup => "enter the attempt's cgroup",
  sandbox => "enter the attempt's sandbox",
  user => 'become the task user',
  folder => "enter the task's folder",
);

sub new {
  my ($class, $folder) = @_;
  # `callers` have connected, and not yet said what they want.
  return bless { listener => Listener->new($folder, "$$.relay"), callers => [] }, $class;
}

sub listener { return $_[0]{listener} }

sub descriptors {
  my ($self) = @_;
  my $callers = $self->{callers};
  return map { $_->descriptors } @$callers, @$callers < $MAX_RELAYS ? $self->{listener} : ();
}

# `task` is the one that runs, if any.
sub advance {
  my ($self, $ready, $task) = @_;
  my $callers = $self->{callers};
  @$callers = grep { is_unanswered($_, $ready, $task) } @$callers if @$callers;
  my $socket = $self->{listener}->accept_if($ready);
  push @$callers, Connection->new($socket) if $socket;
  return;
}

sub is_unanswered {
  my ($caller, $ready, $task) = @_;
  my $frames = $caller->exchange($ready) or return 0;
  return 1 if !@$frames;
  my $message = eval { Protocol::decode($frames->[0]) };
  my $cause = $message ? refusal($message, $task) // start($caller, $message->{relay}, $task) : $@ =~ s/\n\z//r;
  $caller->send_line($cause) if defined $cause;
  return 0;
}

sub refusal {
  my ($message, $task) = @_;
  return 'kind: expected relay' if $message->{kind} ne 'relay';
  return 'relay: expected exec or terminal' if $message->{relay} !~ /^(?:exec|terminal)\z/;
  return 'the task has ended' if !$task || $task->request->{attempt} ne $message->{attempt} || $task->is_ending;
  return 'the task is paused, since its node has lost touch with the cluster' if $task->is_paused;
  return 'the task is still starting' if defined $task->request->{rootfs} && !$task->has_started;
  return 'the task has no terminal' if $message->{relay} eq 'terminal' && !$task->terminal;
  my @relays = $task->tree->helpers(qw(exec terminal));
  return "the task has $MAX_RELAYS commands and terminals attached, which is the most" if @relays >= $MAX_RELAYS;
  return;
}

# Returns the cause if it cannot.
sub start {
  my ($caller, $kind, $task) = @_;
  my ($socket, $request, $sandbox) = ($caller->handle, $task->request, $task->sandbox);
  my @terminal = $kind eq 'terminal' ? $task->terminal->relay_handles : ();
  my $pid = Child::start_helper('berth-relay', [$socket, @terminal, $sandbox ? $sandbox->handle : ()], sub {
    my ($keeper) = @_;
    require Relay;
    my $step = Child::become_task($request, $keeper, $request->{cgroup}, $sandbox);
    my $cause = defined $step ? "cannot $ACTIONS{$step}: $!" : $kind eq 'exec' ? join_image($task) : undef;
    $caller->send_line($cause // '');
    Relay::serve($socket, $kind, @terminal) if !defined $cause;
    return !defined $cause;
  }) // return "cannot $ACTIONS{fork}: $!";
  $task->tree->add_helper($pid, $kind);
  return;
}

# In the relay. Returns the cause if it cannot.
sub join_image {
  my ($task) = @_;
  return if !defined $task->request->{rootfs};
  require Container;
  my $cause = Container::join_leader($task->request, $task->tree->leader) // return;
  return "cannot enter the task's image: $cause";
}

1;
