export { BerthError, LIMITS, USAGE_KEYS, usageQuery } from '#contracts';
export type {
  Cursor,
  EventType,
  GroupDetail,
  GroupInput,
  Input,
  JobDetail,
  JobInput,
  JobSummary,
  JobUsage,
  LedgerEvent,
  NodeSummary,
  QueuedJob,
  StoredParameters,
  Result,
  RunningTask,
  Row,
  ShareRow,
  SharesReport,
  TaskSummary,
  UsageKey,
  UsageQuery,
  UsageRow,
  UsageTotals,
} from '#contracts';
export type { ObjectInput } from './apply.js';
export * from './client.js';
export { hasEnded, type JobChange } from './follow-jobs.js';
export type { FollowOptions } from './follow.js';
export { withAbsolutePaths } from './image-paths.js';
export type { InputSource } from './input.js';
export { readPage, type LogChunk, type LogOptions, type LogPage } from './output.js';
export type { ByteOptions, CallOptions, ClientOptions, Fetch, HttpRequest } from './transport.js';
export { addressesOf } from './transport.js';
export * from './results.js';
export * from './sweeps/index.js';
export * from './toolchain.js';
export * from './usage-meter.js';
export type { UsageOptions } from './usage.js';
