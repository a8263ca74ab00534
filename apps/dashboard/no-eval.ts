import { z } from 'zod';

// zod otherwise tries `new Function` as its first schema is made, which the page's policy reports as a violation.
z.config({ jitless: true });
