export { BerthError, LIMITS } from '#contracts';
export type {
  Cursor,
  EventType,
  GroupDetail,
  GroupInput,
  Input,
  JobDetail,
  JobInput,
  JobSummary,
  LedgerEvent,
  NodeSummary,
  Result,
} from '#contracts';
export * from './client.js';
export type { ByteOptions, CallOptions, ClientOptions, Fetch, HttpRequest } from './transport.js';
