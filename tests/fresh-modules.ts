import { vi } from 'vitest';

// Files share Vitest's processes, and with them the loaded build. Each still gets its own copy of the tests' helpers.
vi.resetModules();
