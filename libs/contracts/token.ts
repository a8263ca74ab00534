import { z } from 'zod';
import { LIMITS } from './limits.js';
import { name, projectName, sha256 } from './names.js';

export const role = z.enum(['administrator', 'submitter', 'reader', 'worker']);
export type Role = z.infer<typeof role>;

/** Who a token speaks for. */
export const grant = z.strictObject({
  name,
  role,
  /** For a submitter or reader. */
  projects: z.array(projectName).min(1).max(LIMITS.entries).optional(),
  /** For a worker: the one node that it may register as. */
  node: name.optional(),
});
export type Grant = z.infer<typeof grant>;

/** The caller makes the secret and sends only its digest, so no secret reaches gcs's store. */
export const tokenInput = grant.extend({ digest: sha256 }).superRefine((token, context) => {
  const scoped = token.role === 'submitter' || token.role === 'reader';
  const check = (field: 'projects' | 'node', wanted: boolean): void => {
    if (wanted === (token[field] !== undefined)) return;
    context.addIssue({
      code: 'custom',
      path: [field],
      message: `${wanted ? 'is required for' : 'does not apply to'} the role ${token.role}`,
    });
  };
  check('projects', scoped);
  check('node', token.role === 'worker');
});
