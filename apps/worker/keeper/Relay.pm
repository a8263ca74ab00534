# The node's end of `berth exec`, and of the keys for a task's terminal. It runs in a child of the keeper, with
# the task's limits, user, folder and environment, and speaks frames with the client.
#
# A relay that stopped reading while its input is backed up would not hear a signal, a resize or a hang-up. So it
# always reads, and says how much input it has passed on; the client stays within a window of that. Output is
# simply left unread while the socket is backed up.
#
# A command that was given a name outlasts its connection, and waits for its client to rejoin it: see Rejoin.pm.
package Relay;

use strict;
use warnings;
use Command;
use Frames;
use KeyCounts;
use Pty;
use Rejoin;
use System;

my $MAX_INPUT_BYTES = 1024 * 1024;
# SIGCHLD ends a wait, unless it comes just before it.
my $EXIT_POLL_S = 0.25;
my $REJOIN_MS = 5 * 60_000;
# A longer turn was a pause of the whole task, in which no client could have come.
my $LONGEST_TURN_MS = 1000;
my %IS_FORWARDED = map { $_ => 1 } qw(HUP INT QUIT KILL TERM USR1 USR2);

# Returns once the client has left. `$master` and `$key_counts` are for the kind `terminal`.
sub serve {
  my ($socket, $kind, $master, $key_counts) = @_;
  $SIG{$_} = 'DEFAULT' for grep { !/^__/ && defined $SIG{$_} } keys %SIG;
  my $frames = Frames->new($socket);
  my $self = bless { frames => $frames, kind => $kind, input => '', taken => 0, repeated => 0, signals => 0, alone_ms => 0 },
    __PACKAGE__;
  # A command would inherit IGNORE, but not a handler. When the task is stopped, the command's end is still told.
  $SIG{$_} = sub { } for qw(PIPE CHLD);
  $SIG{TERM} = sub { $self->{is_terminated} = 1 } if $kind eq 'exec';
  @$self{qw(master key_counts)} = ($master, $key_counts) if $kind eq 'terminal';
  my $served = eval { $self->turn until $self->is_done; 1 };
  my $error = $@;
  delete $self->{rejoin};
  $self->{command}->hang_up if $self->{command};
  delete $self->{command};
  $frames->add(p => $error =~ s/\n\z//r) if !$served;
  # What is too long to be a frame can only be cut off.
  eval { $frames->finish };
  return;
}

# Only a client can say that it has the end of a command that it could rejoin.
sub is_done {
  my ($self) = @_;
  return $self->{is_over} || $self->{frames}->has_left if !$self->{rejoin};
  return $self->{is_hung_up} || $self->{alone_ms} > $REJOIN_MS;
}

sub turn {
  my ($self) = @_;
  my ($frames, $command, $rejoin) = @$self{qw(frames command rejoin)};
  my @to_read = ($command && !$frames->is_full ? $command->outputs : (), $rejoin ? $rejoin->handles : ());
  my @to_write = length $self->{input} ? $self->destination // () : ();
  my $from_ms = System::now_ms();
  my @arrived = $frames->exchange(\@to_read, \@to_write, ($command || $rejoin) && $EXIT_POLL_S);
  if (@arrived && $arrived[0][0] eq 'j' && $self->{kind} eq 'exec' && !$self->{has_started}) {
    $self->{is_over} = 1;
    return Rejoin::pass_on($frames, @arrived);
  }
  $self->handle(@$_) for @arrived;
  $self->await_client(System::now_ms() - $from_ms) if $rejoin;
  return if $self->is_done;
  $self->pass_input if length $self->{input};
  if ($self->{must_tell_taken} && !$frames->is_full) {
    $frames->add(t => $self->{taken});
    $self->{must_tell_taken} = 0;
  }
  $self->follow_command if $self->{command};
  return;
}

sub await_client {
  my ($self, $turn_ms) = @_;
  my $frames = $self->{frames};
  $self->{alone_ms} += $turn_ms if $frames->has_left && $turn_ms < $LONGEST_TURN_MS;
  my ($caller, $output_offset, $input_offset, @arrived) = $self->{rejoin}->advance or return;
  $frames->move_to($caller, $output_offset);
  @$self{qw(alone_ms repeated)} = (0, $self->{taken} + length($self->{input}) - $input_offset);
  $self->handle(@$_) for @arrived;
  return;
}

sub handle {
  my ($self, $kind, $body) = @_;
  return $self->{is_hung_up} = 1 if $kind eq 'h';
  return $self->{frames}->acknowledge($body) if $kind eq 'a' && $self->{rejoin};
  return if $self->{is_over};
  return $self->start(unpack '(Z*)*', $body) if $kind eq 's';
  return $self->take_name(unpack '(Z*)*', $body) if $kind eq 'n' && !$self->{has_started};
  return set_surroundings(unpack '(Z*)*', $body) if $kind eq 'v' && !$self->{has_started};
  die "the first frame must be the start\n" if !$self->{has_started};
  if ($kind eq 'i') {
    $self->{repeated} -= length substr $body, 0, $self->{repeated}, '' if $self->{repeated} > 0;
    $self->{input} .= $body;
    die "more than $MAX_INPUT_BYTES bytes of input are waiting\n" if length $self->{input} > $MAX_INPUT_BYTES;
  } elsif ($kind eq 'e') {
    $self->{input_has_ended} = 1;
  } elsif ($kind eq 'r') {
    my @size = size_of(unpack '(Z*)*', $body);
    my $master = $self->{command} ? $self->{command}->master : $self->{master};
    Pty::resize($master, @size) if $master;
  } elsif ($kind eq 'k') {
    $self->forward(unpack '(Z*)*', $body);
  }
  return;
}

sub take_name {
  my ($self, $name, $secret) = @_;
  $self->{rejoin} = Rejoin->await($name, $secret);
  $self->{frames}->keep_sent if $self->{rejoin};
  return;
}

sub set_surroundings {
  my ($folder, @entries) = @_;
  my %task = %ENV;
  %ENV = ();
  for my $entry (@entries) {
    if ($entry =~ /^([^=]+)=(.*)\z/s) { $ENV{$1} = $2; next }
    my $is_prefix = $entry =~ s/\*\z//;
    $ENV{$_} = $task{$_} for grep { $is_prefix ? index($_, $entry) == 0 : $_ eq $entry } keys %task;
  }
  return if !length $folder;
  chdir $folder or die "cannot enter $folder: $!\n";
  $ENV{PWD} = $folder if $folder =~ m{^/};
  return;
}

sub forward {
  my ($self, $name, $number) = @_;
  return if defined $number && $number <= $self->{signals};
  $self->{signals} = $number // 0;
  $self->{command}->signal($name) if $self->{command} && $IS_FORWARDED{$name} && !($name eq 'TERM' && $self->{is_terminated});
  return;
}

sub size_of {
  my @size = @_[0, 1];
  die "size: expected columns and rows, each up to 65535\n" if grep { ($_ // '') !~ /^\d+\z/a || $_ > 65535 } @size;
  return map { $_ + 0 } @size;
}

sub start {
  my ($self, @fields) = @_;
  die "the start may come only once\n" if $self->{has_started}++;
  return $self->{kind} eq 'terminal' ? $self->start_typing(@fields) : $self->start_command(@fields);
}

sub start_typing {
  my ($self, $client, $offset) = @_;
  die "the task has no terminal\n" if !$self->{master} || !$self->{key_counts};
  die "client: expected a short word\n" if ($client // '') !~ /^[\w-]{1,$KeyCounts::MAX_CLIENT_LENGTH}\z/a;
  die "offset: expected a whole number\n" if ($offset // '') !~ /^\d{1,15}\z/a;
  @$self{qw(client taken)} = ($client, $offset);
  return;
}

sub start_command {
  my ($self, $columns, $rows, $term, @words) = @_;
  die "command: is required\n" if !@words;
  my @size = size_of($columns, $rows);
  $ENV{TERM} = $term if length $term;
  ($self->{command}, my @failure) = Command->start(\@words, @size);
  return if $self->{command};
  $self->{frames}->add(f => "@failure");
  $self->{is_over} = 1;
  return;
}

sub destination {
  my ($self) = @_;
  return $self->{command} ? $self->{command}->input : $self->{master};
}

sub pass_input {
  my ($self) = @_;
  return $self->write_input if !$self->{key_counts};
  KeyCounts::update(@$self{qw(key_counts client)}, sub {
    my ($typed) = @_;
    $self->take($typed - $self->{taken}) if $typed > $self->{taken};
    $self->write_input if length $self->{input};
    return $typed > $self->{taken} ? $typed : $self->{taken};
  });
  return;
}

sub write_input {
  my ($self) = @_;
  my $destination = $self->destination // return;
  my $count = syswrite $destination, $self->{input};
  return $self->take($count) if defined $count;
  return if Frames::would_block();
  die "cannot write to the task's terminal: $!\n" if !$self->{command};
  # It wants no more. As nothing more is taken, the client stops at its window.
  $self->{command}->close_input;
  return;
}

sub take {
  my ($self, $count) = @_;
  $self->{taken} += length substr $self->{input}, 0, $count, '';
  $self->{must_tell_taken} = 1;
  return;
}

sub follow_command {
  my ($self) = @_;
  my ($frames, $command) = @$self{qw(frames command)};
  $command->close_input if $self->{input_has_ended} && !length $self->{input};
  $command->read_output($frames) if !$frames->is_full;
  my $status = $command->status($frames) // return;
  $frames->add(x => $status);
  delete $self->{command};
  $self->{is_over} = 1;
  return;
}

1;
