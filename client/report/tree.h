/* A call tree: one node for each distinct stack. */
#pragma once

#include "client/report/profile.h"

/* A call beyond either limit counts as its caller's own work. */
#define TREE_MAX_DEPTH 2000
#define TREE_MAX_NODES ((size_t)500000)

struct node {
	struct node *parent;
	struct node *first_child; /* in the order in which they were first entered */
	struct node *last_child;
	struct node *next;
	struct node *recent;                     /* the child that was entered last */
	const struct profile_function *function; /* NULL in a root */
	char *label;                             /* of a root; printable */
	uint32_t id;
	uint32_t depth; /* 0 for a root */
	uint64_t calls;
	struct cost self;
	struct cost total;
};

/* Starts zeroed. */
struct tree {
	struct node top; /* the parent of the roots */
	size_t count;
	bool pruned; /* a limit was reached */
	struct textmap roots;
	struct idmap children;
};

void tree_free(struct tree *tree);

/* Each finds or adds. A child is NULL beyond the limits. */
struct node *tree_root(struct tree *tree, const char *label);
struct node *tree_child(struct tree *tree, struct node *parent,
                        const struct profile_function *function);

/* The node after @node, parents first; or with @descend false, the one after all below it. */
const struct node *tree_next(const struct node *node, bool descend);

/* Say on stderr if a limit was reached. */
void tree_warn(const struct tree *tree);

static inline const char *node_name(const struct node *node)
{
	return node->function ? node->function->name : node->label;
}
