"""The identifiers that C, C++ and their standard headers define."""

KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
"""

# Macros without parameters, which would replace an argument's name too.
MACROS = """
    BIG_ENDIAN BUFSIZ BYTE_ORDER DOMAIN EDOM EOF ERANGE EXIT_FAILURE EXIT_SUCCESS FD_SETSIZE
    FILENAME_MAX FOPEN_MAX FP_ILOGB0 FP_ILOGBNAN FP_INFINITE FP_NAN FP_NORMAL FP_SUBNORMAL FP_ZERO
    HUGE HUGE_VAL HUGE_VALF HUGE_VALL LITTLE_ENDIAN L_tmpnam MATH_ERREXCEPT MATH_ERRNO MAXFLOAT
    MB_CUR_MAX M_1_PI M_2_PI M_2_SQRTPI M_E M_Ef M_El M_LN10 M_LN2 M_LOG10E M_LOG2E M_PI M_PIf M_PIl
    M_PI_2 M_PI_4 M_SQRT1_2 M_SQRT2 NFDBITS NULL OVERFLOW PLOSS RAND_MAX SEEK_CUR SEEK_END SEEK_SET
    SING SNAN SNANF SNANL TLOSS TMP_MAX UNDERFLOW errno i386 linux math_errhandling stderr stdin
    stdout unix
"""

_MATH_FUNCTIONS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf erfc exp exp10 exp2
    expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan j0 j1 jn
    ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter
    nextdown nexttoward nextup pow pow10 remainder remquo rint round roundeven scalb scalbln scalbn
    signbit significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn
    cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp cimag clog conj cpow cproj
    creal csin csinh csqrt ctan ctanh
"""
_OTHER_NAMES = """
    fpclassify isfinite isgreater isgreaterequal isless islessequal islessgreater isnormal
    issubnormal isunordered signgam lgamma_r std main assert FILE va_list uint ulong ushort
    bcmp bcopy bzero ffs index rindex memccpy memchr memcmp memcpy memmove mempcpy memset stpcpy
    stpncpy strcasecmp strcat strchr strcmp strcoll strcpy strcspn strdup strerror strlen
    strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strsep strsignal strspn
    strstr strtok strxfrm
    abort abs aligned_alloc alloca at_quick_exit atexit atof atoi atol atoll bsearch calloc div
    drand48 ecvt exit fcvt free gcvt getenv initstate labs ldiv llabs lldiv malloc mblen mbstowcs
    mbtowc mkstemp mktemp putenv qsort quick_exit rand random realloc realpath select setenv
    setstate srand srandom strtod strtof strtol strtold strtoll strtoul strtoull system wcstombs
    wctomb
    clearerr fclose fdopen feof ferror fflush fgetc fgetpos fgets fileno fopen fprintf fputc fputs
    fread freopen fscanf fseek fsetpos ftell fwrite getc getchar getline pclose perror popen printf
    putc putchar puts remove rename rewind scanf setbuf setvbuf snprintf sprintf sscanf tmpfile
    tmpnam ungetc vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf
    isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper
    isxdigit tolower toupper asctime clock ctime difftime gmtime localtime mktime strftime time
    raise signal close fork open read write
    size_t ssize_t ptrdiff_t float_t double_t div_t ldiv_t lldiv_t fpos_t time_t clock_t off_t
"""

# A function of one of these names fails to compile, or replaces the library's when it is linked.
LIBRARY = " ".join(
    [name + suffix for name in _MATH_FUNCTIONS.split() for suffix in ("", "f", "l")]
    + _OTHER_NAMES.split()
)
