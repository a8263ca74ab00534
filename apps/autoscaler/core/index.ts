export { Autoscaler } from './autoscaler.js';
export type * from './ports.js';
export type { LaunchRequest, Provider, TerminateRequest } from './provider.js';
