# A keeper is the parent of one attempt at a time, and is then used again.
#
# Spawning from Node copies a large process for each task, gives no resource usage, loses children that
# leave their parent, and loses the exit code and the output pipes when the worker dies. A keeper is small,
# is a subreaper, and outlives the worker. It needs only perl-base, which every Debian and Ubuntu has.
#
# Usage: perl main.pl folder=PATH lock=ID socketFolder=PATH unheardMs=N chunkBytes=N segmentBytes=N backlogBytes=N
#
# Descriptor 3 is a socket to the worker that started it. Keeper.pm is the loop, Protocol.pm the messages,
# Task.pm one attempt, Tree.pm its processes, Deadlines.pm when they may run, Signals.pm what they are sent,
# Output.pm what they print and Relays.pm what runs beside them.
use strict;
use warnings;

# Compiled code takes memory in every keeper, and makes each fork dearer, so what few tasks need is compiled on first
# use. All of it is read now, since the files may go, or become those of another release.
BEGIN {
  my $folder = __FILE__ =~ m{^(.*)/} ? $1 : '.';
  opendir my $listing, $folder or die "cannot list $folder: $!\n";
  my %sources;
  for my $name (grep { /\.pm\z/ } readdir $listing) {
    open my $file, '<', "$folder/$name" or die "cannot read $folder/$name: $!\n";
    $sources{$name} = qq(#line 1 "$name"\n);
    sysread $file, $sources{$name}, -s $file, length $sources{$name};
  }
  unshift @INC, sub { return exists $sources{ $_[1] } ? \delete $sources{ $_[1] } : () };
}
use Keeper;

my %settings = map { /^(\w+)=(.*)\z/s ? ($1, $2) : die "$_: expected NAME=VALUE\n" } @ARGV;
for my $name (qw(folder lock socketFolder unheardMs chunkBytes segmentBytes backlogBytes)) {
  die "$name: is required\n" if !defined $settings{$name};
}

# The next worker, and `berth down`, find a killed worker's keepers by this.
$0 = "berth-keeper $settings{folder} lock=$settings{lock}";
%ENV = ();
exit Keeper->new(\%settings)->run;
