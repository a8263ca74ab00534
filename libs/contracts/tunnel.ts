import { z } from 'zod';

/** What a tunnel reaches: the task's own terminal, a command beside it, or a port on its node. */
export const tunnelKind = z.enum(['terminal', 'exec', 'forward']);

export const portNumber = z.int().min(1).max(65_535);
