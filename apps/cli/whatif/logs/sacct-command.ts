/** In UTC, so that no wait gains or loses an hour when the clocks change. */
export const SACCT_COMMAND = [
  'TZ=UTC sacct --allusers --allocations --duplicates --parsable2 --starttime now-30days --format \\',
  '  JobID,User,Account,Partition,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NodeList,ReqTRES,AllocTRES',
];
